package logfile

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, path string, maxBytes int64) (write func(string) error) {
	f, err := Open(path, maxBytes)
	succeed(t, err)
	t.Cleanup(func() { succeed(t, f.Close()) })
	return func(line string) error {
		_, err := f.Write([]byte(line + "\n"))
		return err
	}
}

func expect(t *testing.T, path, want string) {
	t.Helper()
	got, err := os.ReadFile(path)
	succeed(t, err)
	info, err := os.Stat(path)
	succeed(t, err)
	if string(got) != want || info.Mode().Perm() != 0o600 {
		t.Errorf("%s has mode %v and %q, want %q", path, info.Mode(), got, want)
	}
}

func TestOnlyTheNewestFilesAreKept(t *testing.T) {
	path := filepath.Join(t.TempDir(), "audit")
	write := open(t, path, 7)
	for i := range 50 {
		succeed(t, write(fmt.Sprintf("%02d", i)))
	}
	expect(t, path, "48\n49\n")
	expect(t, path+".1", "46\n47\n")
	expect(t, path+".9", "30\n31\n")
	if all, _ := filepath.Glob(path + "*"); len(all) != Older+1 {
		t.Errorf("there are %v", all)
	}
}

func TestFileThatWasThereIsMadePrivateAndItsTornLineEnded(t *testing.T) {
	path := filepath.Join(t.TempDir(), "audit")
	succeed(t, os.WriteFile(path, []byte("whole\nto"), 0o644))
	write := open(t, path, 100)
	succeed(t, write("a"))
	succeed(t, write("b"))
	expect(t, path, "whole\nto\na\nb\n")
}

func TestFileComesBackAfterItIsMovedOrItsDirectoryWasGone(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "audit")
	write := open(t, path, 100)
	succeed(t, os.Rename(path, path+".moved"))
	succeed(t, os.WriteFile(path, nil, 0o600))
	succeed(t, write("a"))
	expect(t, path, "a\n")

	succeed(t, os.RemoveAll(dir))
	if write("lost") == nil {
		t.Error("a line that went nowhere was no error")
	}
	succeed(t, os.Mkdir(dir, 0o700))
	succeed(t, write("b"))
	expect(t, path, "b\n")
}

func TestLinkIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "audit")
	succeed(t, os.Symlink("elsewhere", path))
	if _, err := Open(path, 100); err == nil || !strings.Contains(err.Error(), "not a regular file") {
		t.Errorf("got %v", err)
	}
}
