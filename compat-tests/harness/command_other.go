//go:build !linux

package harness

import "syscall"

// Only Linux has a parent-death signal.
func dieWithParent() *syscall.SysProcAttr { return nil }

// frozen takes the signal's word for it, as only Linux shows the state of each thread in a file.
func frozen(int) bool { return true }
