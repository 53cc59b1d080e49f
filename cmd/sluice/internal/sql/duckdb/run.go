// Package duckdb runs DuckDB's own command line with a view of each exported topic.
//
// Invariants:
//  1. A view reads the files of one commit, by name, and so never sees one that is half
//     written, abandoned by a crash or replaced by a merge.
//  2. No name, path or type that a tenant chose can end the quotes that it is in.
//  3. A secret reaches DuckDB only through its environment.
package duckdb

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"

	"sluice/cmd/sluice/internal/sql/internal/child"
)

// Find returns the path of DuckDB's command line: program, or else the one on PATH.
func Find(program string) (string, error) {
	if program != "" {
		return exec.LookPath(program)
	}
	path, err := exec.LookPath("duckdb")
	if err != nil {
		return "", errors.New("there is no duckdb on PATH; install DuckDB's command line " +
			"(conda-forge's duckdb-cli, Homebrew's duckdb, or from duckdb.org), or give its path")
	}
	return path, nil
}

// A Session is one run of DuckDB.
type Session struct {
	Program string
	Flags   []string // DuckDB's own
	Tables  []Table
	// Query is run in place of Stdin, unless it is empty.
	Query string
	// Interactive goes on after a statement has failed.
	Interactive bool
	JSON        bool

	Environ        []string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Warn is told of each table that has no view, or one of another name.
	Warn func(message string)
}

// Run returns DuckDB's exit status.
func (s Session) Run(ctx context.Context) (int, error) {
	views := plan(s.Tables, s.Warn)
	var setup string
	environ := s.Environ
	if scopes := bucketScopes(views); len(scopes) > 0 {
		access, err := resolveS3(ctx)
		if err != nil {
			return 0, fmt.Errorf("the tables are in S3, and the AWS settings do not say how to read it: %w", err)
		}
		setup, environ = access.statements(scopes), slices.Concat(environ, access.environ())
	}
	file, err := nameless(script(setup, views))
	if err != nil {
		return 0, fmt.Errorf("write the views for DuckDB: %w", err)
	}
	defer func() { _ = file.Close() }() // only DuckDB still reads it

	cmd := child.Command(ctx, s.Program, s.arguments()...)
	cmd.Env, cmd.ExtraFiles = environ, []*os.File{file}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = s.Stdin, s.Stdout, s.Stderr
	if s.JSON && !s.Interactive {
		cmd.Stdout = &rowWriter{out: s.Stdout}
	}
	return child.Run(cmd)
}

func (s Session) arguments() []string {
	var args []string
	if !s.Interactive {
		args = append(args, "-bail")
	}
	if s.JSON {
		args = append(args, "-jsonlines")
	}
	// Unlike -init, this leaves the user's ~/.duckdbrc in force.
	args = slices.Concat(args, s.Flags, []string{"-cmd", ".read /dev/fd/3"})
	if s.Query != "" {
		args = append(args, "-c", s.Query)
	}
	return args
}

// nameless returns a file that is gone once it is closed, however this process ends.
func nameless(text string) (*os.File, error) {
	file, err := os.CreateTemp("", "sluice-sql-")
	if err != nil {
		return nil, err
	}
	if err = os.Remove(file.Name()); err == nil {
		_, err = file.WriteAt([]byte(text), 0)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}
