package main

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestBrowseAsksTheDesktop(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	require.Error(t, browse("http://127.0.0.1:1/"), "there is no desktop")

	opener := filepath.Join(dir, "xdg-open")
	require.NoError(t, os.WriteFile(opener, []byte("#!/bin/sh\necho \"$1\" >\"$0.asked\"\n"), 0o700))
	require.NoError(t, browse("http://127.0.0.1:1/"))
	assert.Eventually(t, func() bool {
		asked, _ := os.ReadFile(opener + ".asked")
		return string(asked) == "http://127.0.0.1:1/\n"
	}, time.Minute, 10*time.Millisecond)
}
