package control

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"
)

// filePoll is how often a FileStore looks for other processes' writes.
const filePoll = 200 * time.Millisecond

// A FileStore is a [Store] in one file, which processes on one machine may
// share. The file is replaced atomically and synced to disk, so a crash leaves
// either the old document or the new one. It builds on Linux, macOS, the BSDs and
// Windows, and is tested on Linux.
type FileStore struct {
	path string

	term        atomic.Pointer[time.Time] // when its lead ends
	unelectable atomic.Pointer[string]    // why it cannot stand
}

// NewFileStore returns the store at path. The file need not exist, but its
// folder must, and be writable: the store also uses path.lock and path.tmp-*.
func NewFileStore(path string) *FileStore { return &FileStore{path: path} }

// String returns the file's path.
func (s *FileStore) String() string { return s.path }

// Load implements [Store].
func (s *FileStore) Load(ctx context.Context) ([]byte, string, error) {
	path := s.target()
	if runtime.GOOS == "windows" { // where a reader makes a writer's rename fail
		lock, err := lockFile(ctx, path)
		if err != nil {
			return nil, "", err
		}
		defer lock.Close()
	}
	data, err := readFile(path)
	if err != nil {
		return nil, "", err
	}
	return data, fileVersion(data), nil
}

// Swap implements [Store].
//
// It does not rest on the lock, whose holder may be frozen. A writer makes its new file,
// removes those of all others, compares, and renames. So of two that overlap, at least one
// sees the other's document or has nothing left to rename.
func (s *FileStore) Swap(ctx context.Context, version string, data []byte) (string, error) {
	path := s.target()
	lock, err := lockFile(ctx, path)
	if err != nil {
		return "", err
	}
	defer lock.Close()

	draft, err := writeDraft(path, data)
	if err != nil {
		return "", err
	}
	defer os.Remove(draft) // unless it has been renamed
	if err := removeDrafts(path, draft); err != nil {
		return "", err
	}
	old, err := readFile(path)
	if err != nil {
		return "", err
	}
	if fileVersion(old) != version {
		return "", ErrConflict
	}
	err = os.Rename(draft, path)
	if errors.Is(err, fs.ErrNotExist) {
		return "", ErrConflict
	}
	if err == nil {
		err = syncDir(filepath.Dir(path))
	}
	if err != nil {
		return "", err
	}
	return fileVersion(data), nil
}

// Watch implements [Store]. It reads the file five times a second.
func (s *FileStore) Watch(ctx context.Context, changed func()) {
	ticker := time.NewTicker(filePoll)
	defer ticker.Stop()
	seen, known := "", false
	for {
		_, version, err := s.Load(ctx)
		if err != nil || !known || version != seen {
			changed()
		}
		seen, known = version, err == nil
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

// fileVersion derives the version from the content, so that it also notices
// edits made by hand, and does not depend on the grain of file times.
func fileVersion(data []byte) string {
	if len(data) == 0 {
		return ""
	}
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// target follows symbolic links, so that a rename replaces the file and not
// the link, and every name for the file shares one lock.
func (s *FileStore) target() string {
	if target, err := filepath.EvalSymlinks(s.path); err == nil {
		return target
	}
	return s.path
}

// stuckLock is how long a writer may hold the lock before it counts as frozen.
const stuckLock = 3 * time.Second

// lockFile waits for the lock on path.lock, which the system releases when its holder dies.
// The file of a lock that stays taken, with nothing written, is replaced.
func lockFile(ctx context.Context, path string) (*flock.Flock, error) {
	for {
		lock := flock.New(path+".lock", flock.SetFlag(os.O_CREATE|os.O_RDWR)) // NFS locks only a file open for writing
		before, _ := readFile(path)
		patient, cancel := context.WithTimeout(ctx, stuckLock)
		_, err := lock.TryLockContext(patient, 2*time.Millisecond)
		cancel()
		if err == nil {
			return lock, nil
		}
		if ctx.Err() != nil || !errors.Is(err, context.DeadlineExceeded) {
			return nil, fmt.Errorf("locking %s: %w", lock.Path(), err)
		}
		if after, _ := readFile(path); bytes.Equal(before, after) {
			_ = os.Remove(lock.Path()) // if it stays, so does the wait
		}
	}
}

// readFile returns the file's content, which is empty if the file does not exist.
func readFile(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		// A missing folder is a wrong path, not a file that is yet to be written.
		_, err = os.Stat(filepath.Dir(path))
	}
	return data, err
}

const draftMark = ".tmp"

// writeDraft returns the name of a new file beside path, once data is on disk in it.
func writeDraft(path string, data []byte) (string, error) {
	f, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+draftMark+"-*")
	if err != nil {
		return "", err
	}
	if old, err := os.Stat(path); err == nil {
		_ = f.Chmod(old.Mode().Perm()) // not every file system has modes
	}
	_, err = f.Write(data)
	if err = errors.Join(err, f.Sync(), f.Close()); err != nil {
		_ = os.Remove(f.Name())
	}
	return f.Name(), err
}

// removeDrafts removes those of other writers, whether they have crashed or are frozen.
func removeDrafts(path, own string) error {
	entries, err := os.ReadDir(filepath.Dir(path))
	for _, entry := range entries {
		suffix, found := strings.CutPrefix(entry.Name(), filepath.Base(path)+draftMark)
		if !found || strings.Trim(suffix, "-0123456789") != "" || entry.Name() == filepath.Base(own) {
			continue
		}
		if failure := os.Remove(filepath.Join(filepath.Dir(path), entry.Name())); !errors.Is(failure, fs.ErrNotExist) {
			err = errors.Join(err, failure)
		}
	}
	return err
}

// syncDir makes a rename survive a loss of power, where the system can.
func syncDir(path string) error {
	if runtime.GOOS == "windows" {
		return nil
	}
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := dir.Sync(); err != nil && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	return nil
}
