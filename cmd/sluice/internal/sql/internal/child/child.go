// Package child runs an engine's process so that it does not outlive this one.
package child

import (
	"context"
	"errors"
	"os/exec"
	"runtime"
	"syscall"
	"time"
)

// grace is how long a process has between SIGTERM and SIGKILL.
const grace = 30 * time.Second

// Command is exec.CommandContext for a process that is asked to stop before it is killed.
func Command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = grace
	cmd.SysProcAttr = dieWithParent()
	return cmd
}

// Run runs cmd to its end, and returns its exit status as a shell would give it.
func Run(cmd *exec.Cmd) (status int, err error) {
	// The parent-death signal follows the thread that forked.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	err = cmd.Run()
	if cmd.ProcessState == nil {
		return 0, err
	}
	if wait, ok := cmd.ProcessState.Sys().(syscall.WaitStatus); ok && wait.Signaled() {
		return 128 + int(wait.Signal()), nil
	}
	if _, exited := errors.AsType[*exec.ExitError](err); exited || errors.Is(err, context.Canceled) {
		err = nil
	}
	return cmd.ProcessState.ExitCode(), err
}
