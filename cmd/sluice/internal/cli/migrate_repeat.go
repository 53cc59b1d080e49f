package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"sluice/geo/migrate"
	"sluice/internal/config"
	"sluice/metadata"
)

const (
	// migrationCallTimeout outlasts a gateway's own limit on a reply.
	migrationCallTimeout = 35 * time.Second
	// maxSights bounds the states that are remembered, to tell progress from a round of the same failures.
	maxSights = 1 << 12
)

func (m *migration) withPatience(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().Var(config.Duration(&m.limit, 0, 365*24*time.Hour), "timeout", "give up after this long in all (default: never)")
	cmd.Flags().Var(config.Duration(&m.patience, time.Second, 24*time.Hour), "patience", "give up after this long with no progress, as when the source is down")
	return cmd
}

// A round is the reply to a call that may have to be made again.
type round[T any] interface {
	*T
	report
	// pending says what is awaited, and is empty once a repeat would be of no use.
	pending() string
}

// repeat makes a call until it is over. The call loses nothing by being cut short, or made on another gateway.
func repeat[T any, R round[T]](ctx context.Context, m *migration, a admin, verb string, body any) (report, error) {
	if m.limit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, m.limit)
		defer cancel()
	}
	defer m.progress.clear()
	a.timeout = migrationCallTimeout
	bases, seen, moved, awaited := m.gateways(a), map[string]bool{}, time.Now(), "the first answer"
	for turn := 0; ; {
		a.base = bases[turn%len(bases)]
		reply := R(new(T))
		switch err := a.exchange(ctx, http.MethodPost, m.path+"/"+verb, body, reply); {
		case err == nil && reply.pending() == "":
			return reply, nil
		case err == nil:
			if awaited = reply.pending(); !seen[awaited] {
				if len(seen) == maxSights {
					clear(seen)
				}
				seen[awaited], moved = true, time.Now()
			}
		case ctx.Err() != nil:
		case !mayPass(err):
			return nil, err
		default:
			awaited, turn = "an answer: "+err.Error(), turn+1
		}
		m.progress.show("%.150s", printable("Waiting for "+awaited))
		if time.Since(moved) >= m.patience && m.replaying(ctx, a) {
			moved = time.Now()
		} else if time.Since(moved) >= m.patience {
			return nil, fmt.Errorf("%s has made no progress for %s, and was waiting for %s; it is safe to run again", verb, config.FormatDuration(m.patience), awaited)
		}
		select {
		case <-time.After(longestPoll):
		case <-ctx.Done():
			if errors.Is(ctx.Err(), context.Canceled) {
				return nil, ctx.Err()
			}
			return nil, fmt.Errorf("%s is not done after %s, and was waiting for %s; it is safe to run again", verb, config.FormatDuration(m.limit), awaited)
		}
	}
}

// replaying finds the progress that a reply hides when the one partition that it names waits for its turn.
func (m *migration) replaying(ctx context.Context, a admin) bool {
	s, err := m.status(ctx, a)
	return err == nil && slices.ContainsFunc(s.Topics, func(t migrate.TopicStatus) bool { return t.State == migrate.Replaying && t.BytesPerSecond > 0 })
}

// mayPass is true of what a gateway's restart, or the source's, may cause.
func mayPass(err error) bool {
	refused, answered := errors.AsType[*adminError](err)
	return !answered || refused.status == http.StatusTooManyRequests || refused.status >= http.StatusInternalServerError && refused.status != http.StatusNotImplemented
}

// gateways are the one in use, and then the others that are reached as securely.
func (c *client) gateways(a admin) []string {
	bases := []string{a.base}
	addrs, secure, err := c.reach(a.who, "HTTP", func(l metadata.Listener) string { return l.HTTP })
	if err != nil || secure != strings.HasPrefix(a.base, "https:") {
		return bases
	}
	for _, addr := range addrs {
		u := &url.URL{Scheme: "http", Host: addr}
		if secure {
			u.Scheme = "https"
		}
		if !a.cred.inTheClear(u) && !slices.Contains(bases, u.String()) {
			bases = append(bases, u.String())
		}
	}
	return bases
}
