package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/spf13/cobra"

	"sluice/geo/migrate"
	"sluice/internal/config"
	"sluice/metadata"
)

// migration holds the flags of the migrate commands.
type migration struct {
	*client
	namespace, topics string
	all               bool
	limit, patience   time.Duration

	// These are set when a command starts.
	ns   metadata.Namespace
	path string
}

func (c *client) migrateCommand() *cobra.Command {
	m := &migration{client: c, patience: 2 * time.Minute}
	cmd := parent("migrate", "Move topics here from Kafka, at the same offsets and while they are in use",
		m.planCommand(), m.startCommand(), m.statusCommand(), m.verifyCommand(), m.promoteCommand(), m.rollbackCommand(),
		m.verb("finish", "End a migration whose topics are all promoted or rolled back", func(ctx context.Context, a admin) (report, error) {
			return done("Finished the migration of namespace %s, and forgot its source and the login there", m.ns), a.send(ctx, http.MethodDelete, m.path, nil)
		}),
	)
	cmd.PersistentFlags().StringVar(&m.namespace, "namespace", "", "the TENANT/NAMESPACE that the topics move to (default: the user's home, or public/default)")
	return cmd
}

// A verdict is a report that is printed even when it is of a failure.
type verdict interface{ failure() error }

func (m *migration) verb(use, short string, run func(context.Context, admin) (report, error)) *cobra.Command {
	return &cobra.Command{Use: use, Short: short, Args: arguments, RunE: func(cmd *cobra.Command, _ []string) error {
		m.progress = newProgress(cmd.ErrOrStderr())
		r, err := m.withAdmin(cmd.Context(), func(ctx context.Context, a admin) (_ report, err error) {
			if m.ns, err = parseNamespace([]string{cmp.Or(m.namespace, a.who.Home, defaultNamespace)}); err != nil {
				return nil, err
			}
			m.path = ourRoot + namespacePath(m.ns) + "/migration"
			return run(ctx, a)
		})
		if err == nil {
			err = m.print(cmd.OutOrStdout(), r)
		}
		if v, ok := r.(verdict); ok && err == nil {
			return v.failure()
		}
		return err
	}}
}

func (m *migration) withTopics(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().StringVar(&m.topics, "topics", "", "a regular expression that a topic's whole name must match (default: all)")
	return cmd
}

// withChoice is withTopics for a command that changes which side takes the writes.
func (m *migration) withChoice(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().StringVar(&m.topics, "topics", "", "a regular expression that a topic's whole name must match")
	config.BoolVar(cmd.Flags(), &m.all, "all", "every topic of the migration")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		switch {
		case m.all && m.topics != "":
			return errors.New("give --topics or --all, not both")
		case m.all:
			m.topics = ".*"
		case m.topics == "":
			return fmt.Errorf("say what to %s, with --topics REGEX or --all", cmd.Name())
		}
		return nil
	}
	return cmd
}

func (m *migration) status(ctx context.Context, a admin) (*migrationStatus, error) {
	s := &migrationStatus{}
	return s, a.get(ctx, m.path+"?"+url.Values{"topics": {m.topics}}.Encode(), s)
}

func (m *migration) statusCommand() *cobra.Command {
	return m.withTopics(m.verb("status", "Show each topic's state, lag, rate and time left", func(ctx context.Context, a admin) (report, error) {
		return m.status(ctx, a)
	}))
}

func (m *migration) verifyCommand() *cobra.Command {
	return m.withPatience(m.withTopics(m.verb("verify", "Compare both sides, once the copy has all that the source has now", func(ctx context.Context, a admin) (report, error) {
		body := map[string]string{"topics": m.topics, "run": rand.Text()}
		return repeat[verification](ctx, m, a, "verify", body)
	})))
}

func (m *migration) promoteCommand() *cobra.Command {
	quiet, lost := migrate.DefaultQuiet, false
	cmd := m.verb("promote", "Make this cluster take the topics' writes itself", func(ctx context.Context, a admin) (report, error) {
		m.patience += quiet // for which nothing is meant to happen
		body := map[string]any{"topics": m.topics, "quietMillis": quiet.Milliseconds()}
		if lost {
			body["sourceLost"] = true
		}
		return repeat[promotion](ctx, m, a, "promote", body)
	})
	cmd.Flags().BoolVar(&lost, "source-lost", false, "the source is gone for good: go on from what was copied, and give up the rest")
	cmd.Flags().Var(config.Duration(&quiet, 0, 24*time.Hour), "quiet-for", "how long no producer must have written to the source itself")
	return m.withPatience(m.withChoice(cmd))
}

func (m *migration) rollbackCommand() *cobra.Command {
	return m.withPatience(m.withChoice(m.verb("rollback", "Give topics back to the source, with what was written here", func(ctx context.Context, a admin) (report, error) {
		return repeat[rollback](ctx, m, a, "rollback", map[string]string{"topics": m.topics})
	})))
}
