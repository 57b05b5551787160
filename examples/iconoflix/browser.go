package main

import (
	"os/exec"
	"runtime"
)

// browse asks the desktop to show a page, and does not wait for it.
func browse(url string) error {
	opener := "xdg-open"
	switch runtime.GOOS {
	case "darwin":
		opener = "open"
	case "windows":
		opener = "explorer"
	}
	command := exec.Command(opener, url)
	if err := command.Start(); err != nil {
		return err
	}
	return command.Process.Release()
}
