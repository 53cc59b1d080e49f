// Package logfile appends lines to a file that only its owner can read, and keeps it small.
//
// A full FILE becomes FILE.1, that one FILE.2, and so on; the last is dropped.
//
// Invariants:
//  1. No line is split between files, and none follows the remains of one that failed.
//  2. A file that someone else has moved or deleted is made again at the next line.
package logfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
)

// Older is how many full files are kept.
const Older = 9

// File is safe for concurrent use.
type File struct {
	path     string
	maxBytes int64

	mu     sync.Mutex // orders the writes, and guards the rest
	file   *os.File   // nil after a failure to open it
	torn   bool       // the file ends inside a line
	closed bool
}

// Open makes the file if need be. It must be a regular file, and no link, as it will be renamed.
func Open(path string, maxBytes int64) (*File, error) {
	f := &File{path: path, maxBytes: maxBytes}
	if err := f.reopen(); err != nil {
		return nil, err
	}
	return f, nil
}

func (f *File) reopen() error {
	if f.file != nil {
		_ = f.file.Close() // every write has had its own answer
		f.file = nil
	}
	if info, err := os.Lstat(f.path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", f.path)
	}
	file, err := os.OpenFile(f.path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	info, err := file.Stat()
	if err == nil && info.Mode().Perm() != 0o600 {
		err = file.Chmod(0o600)
	}
	last := []byte{'\n'}
	if err == nil && info.Size() > 0 {
		_, err = file.ReadAt(last, info.Size()-1)
	}
	if err != nil {
		return errors.Join(err, file.Close())
	}
	f.file, f.torn = file, last[0] != '\n'
	return nil
}

// Write appends one line, with its newline. It does not sync.
func (f *File) Write(line []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		return 0, fs.ErrClosed
	}
	if err := f.makeRoom(int64(len(line))); err != nil {
		return 0, err
	}
	if f.torn {
		if _, err := f.file.WriteString("\n"); err != nil {
			return 0, err
		}
	}
	n, err := f.file.Write(line)
	f.torn = n > 0 && n < len(line)
	return n, err
}

func (f *File) makeRoom(bytes int64) error {
	named, err := os.Lstat(f.path)
	if err != nil {
		return f.reopen()
	}
	if named.Mode().IsRegular() && named.Size() > 0 && named.Size()+bytes > f.maxBytes {
		for i := Older; i > 0; i-- {
			if err := os.Rename(f.name(i-1), f.name(i)); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
		return f.reopen()
	}
	if open, err := f.file.Stat(); err != nil || !os.SameFile(open, named) { // a nil file is an error too
		return f.reopen()
	}
	return nil
}

func (f *File) name(age int) string {
	if age == 0 {
		return f.path
	}
	return fmt.Sprint(f.path, ".", age)
}

// Close syncs the file.
func (f *File) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	file := f.file
	if f.file, f.closed = nil, true; file == nil {
		return nil
	}
	return errors.Join(file.Sync(), file.Close())
}
