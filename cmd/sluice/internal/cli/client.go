package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"sluice/internal/config"
)

const defaultAdminURL = "http://127.0.0.1:8080"

// client holds the flags that every client command has.
type client struct {
	adminURL string
	timeout  time.Duration
	json     bool
	login    login
	listener string

	environ []string
	// These are set when a command starts.
	stdin    io.Reader
	stderr   io.Writer
	progress progress

	loaded *credentials
	warned bool // that they go unencrypted
}

func newClient(environ []string) *client {
	c := &client{timeout: 30 * time.Second, environ: environ}
	c.adminURL = cmp.Or(c.env("admin-url"), defaultAdminURL)
	return c
}

// begin runs before every command.
func (c *client) begin(cmd *cobra.Command, _ []string) {
	c.stdin, c.stderr = cmd.InOrStdin(), cmd.ErrOrStderr()
}

func (c *client) bindAdminURL(flags *pflag.FlagSet) {
	flags.StringVar(&c.adminURL, "admin-url", c.adminURL, "the HTTP address of any node; also SLUICE_ADMIN_URL")
	c.bindLogin(flags)
}

func (c *client) bind(flags *pflag.FlagSet) {
	c.bindAdminURL(flags)
	flags.Var(config.Duration(&c.timeout, time.Second, 24*time.Hour), "timeout", "how long to wait for the cluster to answer")
	config.BoolVar(flags, &c.json, "json", "print JSON")
}

func (c *client) nodeURL() (*url.URL, error) {
	base := c.adminURL
	if !strings.Contains(base, "://") {
		base = "http://" + base
	}
	u, err := url.Parse(base)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, config.Errorf("admin-url", "it is not a URL such as %s", defaultAdminURL) // which may hold a password
	}
	return u, nil
}

// cluster is a connection for administration.
type cluster struct {
	*kadm.Client
	kafka   *kgo.Client
	options []kgo.Opt // what a producer or a consumer starts from
	home    string    // the namespace that Kafka's protocol reaches
}

// withCluster runs f, within --timeout, on a connection that lasts as long.
func (c *client) withCluster(ctx context.Context, f func(context.Context, cluster) error) error {
	route, err := c.findKafka(ctx)
	if err != nil {
		return err
	}
	options := append(route.login, kgo.ClientID("sluice"), kgo.MetadataMinAge(100*time.Millisecond)) // a slot moves in about a second
	kafka, err := kgo.NewClient(options...)
	if err != nil {
		return err
	}
	defer kafka.Close()
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	err = f(ctx, cluster{kadm.NewClient(kafka), kafka, options, route.home})
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("no answer within %s from Kafka's port at %s; see sluice status", config.FormatDuration(c.timeout), strings.Join(route.addrs, ", "))
	}
	return err
}

// withKafka is withCluster for what ends in a report.
func (c *client) withKafka(ctx context.Context, f func(context.Context, cluster) (report, error)) (r report, err error) {
	err = c.withCluster(ctx, func(ctx context.Context, k cluster) (err error) {
		r, err = f(ctx, k)
		return err
	})
	return r, err
}

// command makes a command that prints a report.
func (c *client) command(use, short string, run func(ctx context.Context, args []string) (report, error)) *cobra.Command {
	return &cobra.Command{Use: use, Short: short, Args: arguments, RunE: func(cmd *cobra.Command, args []string) error {
		c.progress = newProgress(cmd.ErrOrStderr())
		r, err := run(cmd.Context(), args)
		if err != nil {
			return err
		}
		return c.print(cmd.OutOrStdout(), r)
	}}
}

// verb is command for one that speaks Kafka's protocol.
func (c *client) verb(use, short string, run func(ctx context.Context, k cluster, args []string) (report, error)) *cobra.Command {
	return c.command(use, short, func(ctx context.Context, args []string) (report, error) {
		return c.withKafka(ctx, func(ctx context.Context, k cluster) (report, error) { return run(ctx, k, args) })
	})
}

// refusal prefers the server's own words to the stock text of Kafka's error code.
func refusal(err error, message string) error {
	if code, ok := errors.AsType[*kerr.Error](err); ok && message != "" {
		return &saidError{fmt.Sprintf("%s (%s)", message, code.Message), err}
	}
	return err
}

// saidError is an error in other words.
type saidError struct {
	text string
	err  error
}

func (e *saidError) Error() string { return e.text }
func (e *saidError) Unwrap() error { return e.err }
