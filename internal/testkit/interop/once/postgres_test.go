//go:build linux

// Package once_test runs sdk.WithOnce on a real PostgreSQL.
package once_test

import (
	"bytes"
	"database/sql"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	_ "github.com/lib/pq"
	"github.com/stretchr/testify/require"

	"github.com/fnmesh/fnmesh/internal/testkit/need"
)

// startPostgres runs Debian's server until the test ends, on a socket in a folder
// of its own, and returns its data source name.
func startPostgres(t *testing.T) string {
	servers, _ := filepath.Glob("/usr/lib/postgresql/*/bin/postgres")
	if len(servers) == 0 {
		need.Lack(t, "PostgreSQL (on Debian: apt-get install postgresql)")
	}
	need.Time(t)
	// Another user cannot enter t.TempDir, whose name is also long for a socket.
	dir, err := os.MkdirTemp("", "fnmesh-pg")
	require.NoError(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	attributes := &syscall.SysProcAttr{Pdeathsig: syscall.SIGQUIT}
	if os.Geteuid() == 0 { // which PostgreSQL refuses
		nobody, err := user.Lookup("nobody")
		require.NoError(t, err)
		uid, _ := strconv.Atoi(nobody.Uid)
		gid, _ := strconv.Atoi(nobody.Gid)
		require.NoError(t, os.Chown(dir, uid, gid))
		attributes.Credential = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	}
	command := func(name string, args ...string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(filepath.Dir(servers[len(servers)-1]), name), append(args, "-D", "data")...)
		cmd.Dir, cmd.SysProcAttr = dir, attributes
		return cmd
	}
	out, err := command("initdb", "--no-sync", "--auth=trust", "--username=test", "--locale=C", "--encoding=UTF8").CombinedOutput()
	require.NoError(t, err, "%s", out)
	server := command("postgres", "-k", dir, "-p", "5432", "-c", "listen_addresses=", "-c", "fsync=off", "-c", "log_min_messages=fatal")
	var log bytes.Buffer
	server.Stderr = &log
	require.NoError(t, server.Start())
	t.Cleanup(func() {
		_ = server.Process.Signal(syscall.SIGINT)
		if _ = server.Wait(); t.Failed() {
			t.Log(&log)
		}
	})

	dsn := fmt.Sprintf("host=%s port=5432 user=test dbname=postgres sslmode=disable", dir)
	db := open(t, dsn)
	require.Eventually(t, func() bool { return db.Ping() == nil }, time.Minute, 20*time.Millisecond)
	_, err = db.Exec("CREATE TABLE charges (id SERIAL, what TEXT NOT NULL)")
	require.NoError(t, err)
	return dsn
}

func open(t *testing.T, dsn string) *sql.DB {
	db, err := sql.Open("postgres", dsn)
	require.NoError(t, err)
	db.SetMaxOpenConns(20)
	db.SetMaxIdleConns(20)
	t.Cleanup(func() {
		defer db.Close()
		require.Eventually(t, func() bool { return db.Stats().InUse == 0 }, time.Minute, time.Millisecond, "a transaction was left open")
	})
	return db
}

// count returns the one number that a query gives, or -1.
func count(db *sql.DB, query string, args ...any) int {
	n := -1
	_ = db.QueryRow(query, args...).Scan(&n)
	return n
}
