package tree

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Text returns a scalar as it was typed, whatever YAML would make of it: 1.10
// is "1.10".
func (n Node) Text() string {
	if n.IsScalar() {
		return n.src.report.texts.keep(n.expand(n.node.Value))
	}
	if !n.Missing() {
		n.expected("text")
	}
	return ""
}

// Texts reads a [List] of text.
func (n Node) Texts() []string { return List(n, Node.Text) }

// List reads a list of scalars. A lone scalar is a list of one.
func List[T any](n Node, read func(Node) T) (values []T) {
	if n.IsScalar() {
		return []T{read(n)}
	}
	for _, item := range n.Items() {
		values = append(values, read(item))
	}
	return values
}

// Valid reads each item, and leaves out those for which read reports an error.
func Valid[T any](items []Node, read func(Node) T) (values []T) {
	for _, item := range items {
		var v T
		if item.src.report.Clean(func() { v = read(item) }) {
			values = append(values, v)
		}
	}
	return values
}

// TextMap reads a mapping of scalars. It is nil if the mapping is empty.
func (n Node) TextMap() map[string]string { return Map(n, Node.Text) }

// Map reads each value of a mapping. It is nil if the mapping is empty.
func Map[T any](n Node, read func(Node) T) map[string]T {
	pairs := n.Pairs()
	if len(pairs) == 0 {
		return nil
	}
	m := make(map[string]T, len(pairs))
	for _, p := range pairs {
		m[n.src.report.texts.keep(p.Key)] = read(p)
	}
	return m
}

// Scalar reads a value with parse. If that fails, the error says that the
// value must be what.
func Scalar[T any](n Node, what string, parse func(string) (T, bool)) (zero T) {
	if n.Missing() {
		return zero
	}
	if !n.IsScalar() {
		n.expected(what)
		return zero
	}
	text := n.Text()
	v, ok := parse(strings.TrimSpace(text))
	if !ok {
		n.Errorf("%s must be %s, not %s", n.name, what, Quote(text))
		return zero
	}
	return v
}

// OneOf reads one of the choices, in any letter case. A missing value is the
// first.
func (n Node) OneOf(choices ...string) string {
	if n.Missing() {
		return choices[0]
	}
	return Scalar(n, "one of "+strings.Join(choices, ", "), func(s string) (string, bool) {
		i := slices.IndexFunc(choices, func(c string) bool { return strings.EqualFold(c, s) })
		return choices[max(i, 0)], i >= 0
	})
}

// Bool reads true or false, also written yes, no, on and off.
func (n Node) Bool() bool {
	return Scalar(n, "true or false", func(s string) (value, ok bool) {
		switch strings.ToLower(s) {
		case "true", "yes", "on":
			return true, true
		case "false", "no", "off":
			return false, true
		}
		return false, false
	})
}

// Int reads a decimal integer: 010 is ten.
func (n Node) Int() int {
	return Scalar(n, "a whole number", func(s string) (int, bool) {
		i, err := strconv.Atoi(strings.TrimSuffix(s, ".0"))
		return i, err == nil
	})
}

// Number reads a finite number, which may end in a percent sign: 99% is 99.
func (n Node) Number() float64 {
	return Scalar(n, "a number", func(s string) (float64, bool) {
		return ParseNumber(strings.TrimSpace(strings.TrimSuffix(s, "%")))
	})
}

// ParseNumber parses a finite number.
func ParseNumber(s string) (float64, bool) {
	f, err := strconv.ParseFloat(s, 64)
	return f, err == nil && !math.IsNaN(f) && !math.IsInf(f, 0)
}

// Duration reads a Go duration that is not negative, or whole days as in "30d".
func (n Node) Duration() time.Duration {
	return Scalar(n, "a duration with a unit, such as 2s or 250ms", func(s string) (time.Duration, bool) {
		if digits, ok := strings.CutSuffix(s, "d"); ok {
			days, err := strconv.ParseUint(digits, 10, 16)
			return time.Duration(days) * 24 * time.Hour, err == nil
		}
		d, err := time.ParseDuration(s)
		return d, err == nil && d >= 0
	})
}

// Time reads a date, or a date and time. Without a zone it is UTC, as in YAML.
func (n Node) Time() time.Time {
	return Scalar(n, "a time such as 2026-03-01T10:00:00Z", func(s string) (time.Time, bool) {
		s = strings.Replace(strings.ToUpper(s), " ", "T", 1)
		for _, layout := range []string{
			time.RFC3339, "2006-01-02T15:04:05 Z07:00", "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05 Z0700",
			"2006-01-02T15:04:05", "2006-01-02T15:04Z07:00", "2006-01-02T15:04", time.DateOnly,
		} {
			if t, err := time.Parse(layout, s); err == nil {
				return t.UTC(), true
			}
		}
		return time.Time{}, false
	})
}
