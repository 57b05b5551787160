package revision

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// A Kind is what a tag says about its revision.
type Kind int

// The kinds of tag.
const (
	// Name is any tag of no other kind: "latest", "feature-login".
	Name Kind = iota
	// Build is a build number, a commit or a digest: "42", "main-3fa9c1e".
	Build
	// Snapshot is a version and then a commit: "v3.2.2-17-g98f8c58".
	Snapshot
	// Prerelease is a version with any other suffix: "1.0.0-rc.1".
	Prerelease
	// Release is a version alone, or with build metadata: "v2", "1.2.3_b7".
	Release
)

// String returns "name", "build", "snapshot", "pre-release" or "release".
func (k Kind) String() string {
	names := [...]string{Name: "name", Build: "build", Snapshot: "snapshot", Prerelease: "pre-release", Release: "release"}
	if k < 0 || int(k) >= len(names) {
		return "Kind(" + strconv.Itoa(int(k)) + ")"
	}
	return names[k]
}

// KindOf returns the kind of a tag. It accepts any text.
func KindOf(tag string) Kind { return parseTag(tag).kind }

const (
	maxTagLength    = 128 // as in container registries
	minCommitLength = 7   // git's shortest abbreviation by default
	minBuildLength  = 5
)

// A parsedTag holds the parts of a tag that bear on its order. They stay text,
// so that no number can overflow.
type parsedTag struct {
	kind    Kind
	version string // dotted numbers, without the "v"
	pre     string // dotted pre-release words
	commits string // a snapshot's count of commits since its version
}

func parseTag(tag string) parsedTag {
	if p, ok := parseVersioned(tag); ok {
		return p
	}
	if isBuild(tag) {
		return parsedTag{kind: Build}
	}
	return parsedTag{kind: Name}
}

func parseVersioned(tag string) (p parsedTag, ok bool) {
	version, suffix, ok := cutVersion(tag)
	if !ok {
		return p, false
	}
	// Image tags cannot hold a "+", so "_" stands for it.
	if i := strings.IndexAny(suffix, "+_"); i >= 0 {
		if metadata := suffix[i+1:]; metadata == "" || !all(metadata, isTagByte) {
			return p, false
		}
		suffix = suffix[:i]
	}
	p = parsedTag{kind: Release, version: version}
	if suffix == "" {
		return p, true
	}
	if !all(suffix, isTagByte) {
		return p, false
	}
	p.kind = Prerelease
	if before, found := cutCommit(suffix); found {
		p.kind, suffix = Snapshot, before
		if i := strings.LastIndexByte(suffix, '-'); i >= 0 && isNumber(suffix[i+1:]) {
			suffix, p.commits = suffix[:i], suffix[i+1:]
		}
		if suffix == "" {
			return p, true
		}
	}
	if suffix[0] == '-' || suffix[0] == '.' {
		suffix = suffix[1:]
	}
	p.pre = suffix
	for word := range strings.SplitSeq(suffix, ".") {
		if word == "" {
			return p, false
		}
	}
	return p, true
}

// cutVersion splits "v1.2-rc1" into "1.2" and "-rc1".
func cutVersion(tag string) (version, suffix string, ok bool) {
	s := tag
	if s != "" && (s[0] == 'v' || s[0] == 'V') {
		s = s[1:]
	}
	first := span(s, isDigit)
	if first == 0 {
		return "", "", false
	}
	end := first
	for end < len(s) && s[end] == '.' {
		next := s[end+1:]
		digits, word := span(next, isDigit), span(next, isAlphanumeric)
		if digits == 0 || digits < word && isCommit(next[:word]) {
			break
		}
		end += 1 + digits
	}
	version, suffix = s[:end], s[end:]
	if end == first {
		// One number is a version only as a word of its own after a "v":
		// "42", "123-fix-login" and "v3k9x" are not versions.
		if len(s) == len(tag) || span(suffix, isAlphanumeric) > 0 {
			return "", "", false
		}
	}
	return version, suffix, true
}

// cutCommit returns what precedes the last commit in a version's suffix.
func cutCommit(suffix string) (before string, found bool) {
	for {
		i := strings.LastIndexAny(suffix, "-.")
		if i < 0 {
			return "", false
		}
		word := suffix[i+1:]
		// After a dot, digits alone are a counter or a date: "nightly.20260105".
		counter := suffix[i] == '.' && isNumber(word)
		suffix = suffix[:i]
		if !counter && isCommit(strings.TrimPrefix(word, "g")) {
			return suffix, true
		}
	}
}

func isBuild(tag string) bool {
	if isNumber(tag) || isCommit(tag) || checkDigest(tag) == nil {
		return true
	}
	if !all(tag, isTagByte) {
		return false
	}
	first := tag[:span(tag, isAlphanumeric)]
	if strings.ContainsAny(first, "0123456789") {
		if isCommit(first) { // "3fa9c1e-dirty"
			return true
		}
		if len(tag) >= minBuildLength && all(tag, isLowerOrDigit) {
			return true
		}
	}
	_, rest, _ := strings.Cut(tag, "-")
	for word := range strings.SplitSeq(rest, "-") {
		if isCommit(word[:span(word, isAlphanumeric)]) {
			return true
		}
	}
	return false
}

// checkTag says why s cannot name a revision or an alias. What it accepts is
// one path segment that needs no escaping, and is neither a range of versions
// written with operators nor a list of labels.
func checkTag(s string) error {
	switch n := span(s, isTagByte); {
	case s == "":
		return errors.New("is empty")
	case n < len(s):
		return fmt.Errorf(`contains %q: use letters, digits, "_", "." and "-"`, firstRune(s[n:]))
	case len(s) > maxTagLength:
		return fmt.Errorf("has %d characters: the most is %d", len(s), maxTagLength)
	case !isAlphanumeric(s[0]) && s[0] != '_':
		return fmt.Errorf("starts with %q", s[:1])
	}
	return nil
}
