package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"sluice/cmd/sluice/internal/sql/duckdb"
	"sluice/internal/config"
)

// exitStatusError is the failure of another program, which has said why.
type exitStatusError int

func (e exitStatusError) Error() string { return fmt.Sprint("exit status ", int(e)) }

type sqlFlags struct {
	program, file     string
	namespace, topics []string
	duckdbFlags       []string
}

func (c *client) sqlCommand() *cobra.Command {
	var f sqlFlags
	cmd := &cobra.Command{
		Use: "sql [QUERY]", Short: "Query exported topics with DuckDB, or live ones with Trino", Args: arguments,
		RunE: func(cmd *cobra.Command, args []string) error { return c.runSQL(cmd, f, args) },
	}
	flags := cmd.Flags()
	flags.StringVarP(&f.file, "file", "f", "", "a file of statements, in place of QUERY or the input")
	flags.StringArrayVar(&f.namespace, "namespace", nil, "whose exported topics become views, if not your home's")
	flags.StringArrayVar(&f.topics, "topic", nil, "make a view of only this topic; may be repeated")
	flags.StringVar(&f.program, "duckdb", "", "DuckDB's command line, if it is not duckdb on PATH; also SLUICE_DUCKDB")
	flags.StringArrayVar(&f.duckdbFlags, "duckdb-flag", nil, "a flag for DuckDB, such as -csv; may be repeated")
	cmd.AddCommand(c.trinoCommand())
	return cmd
}

func (c *client) runSQL(cmd *cobra.Command, f sqlFlags, args []string) (err error) {
	s := duckdb.Session{
		Flags: f.duckdbFlags, JSON: c.json, Environ: c.environForEngine(), Stdin: c.stdin, Stdout: cmd.OutOrStdout(), Stderr: c.stderr,
		Warn: func(message string) { fmt.Fprintln(c.stderr, "sluice: warning:", message) },
	}
	switch {
	case len(args) > 0 && f.file != "":
		return errors.New("give either a query or --file")
	case len(args) > 0:
		if s.Query = args[0]; strings.TrimSpace(s.Query) == "" {
			return errors.New("the query is empty")
		}
	case f.file != "" && f.file != "-":
		file, err := os.Open(f.file)
		if err != nil {
			return &config.Error{Setting: "file", Problem: err}
		}
		defer func() { _ = file.Close() }() // only read
		s.Stdin = file
	default:
		in, ok := c.stdin.(*os.File)
		s.Interactive = ok && term.IsTerminal(int(in.Fd()))
	}
	if s.Program, err = duckdb.Find(cmp.Or(f.program, c.env("duckdb"))); err != nil {
		return &config.Error{Setting: "duckdb", Problem: err}
	}
	_, err = c.withAdmin(cmd.Context(), func(ctx context.Context, a admin) (_ report, err error) {
		s.Tables, err = a.exportedTables(ctx, f, s.Warn)
		return nil, err
	})
	if err != nil {
		return err
	}

	ctx, stop := untilSignal(cmd.Context())
	if s.Interactive {
		// The terminal tells DuckDB too, which ends only the statement.
		stop()
		interrupts := make(chan os.Signal, 1)
		signal.Notify(interrupts, os.Interrupt)
		defer signal.Stop(interrupts)
		ctx, stop = signal.NotifyContext(cmd.Context(), syscall.SIGTERM)
	}
	defer stop()
	status, err := s.Run(ctx)
	if err == nil && status != 0 {
		return exitStatusError(status)
	}
	return err
}

// environForEngine keeps the user's login from a program that runs other people's queries.
func (c *client) environForEngine() []string {
	return slices.DeleteFunc(append([]string{}, c.environ...), func(v string) bool { return strings.HasPrefix(v, config.EnvName("")) })
}
