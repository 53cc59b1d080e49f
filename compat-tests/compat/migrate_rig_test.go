package compat

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"sluice/compat-tests/harness"
)

// A migration is Apache Kafka, the Sluice that replaces it, and all that clients have been told by either.
type migration struct {
	*testing.T
	kafka, sluice *harness.Cluster
	there, here   *kadm.Client
	receipts      *receipts
	began         time.Time
}

// newMigration starts both clusters. One node of Sluice is standalone.
func newMigration(t *testing.T, brokers, nodes int, properties ...string) *migration {
	m := &migration{T: t, receipts: &receipts{byID: map[string]*receipt{}}, began: time.Now()}
	m.kafka = harness.Run(t, func(dir string) (*harness.Cluster, error) {
		return harness.NewSmallKafka(t.Context(), dir, brokers, append(properties, "auto.create.topics.enable=false", "auto.leader.rebalance.enable=false")...)
	})
	if nodes == 1 {
		m.sluice = harness.RunStandalone(t)
	} else {
		m.sluice = harness.RunServe(t, nodes)
	}
	m.there, m.here = kadm.NewClient(goClient(t, m.kafka)), kadm.NewClient(goClient(t, m.sluice))
	m.mark("both clusters serve")
	return m
}

func (m *migration) mark(format string, args ...any) {
	m.Helper()
	m.Logf("%5.1f s: %s", time.Since(m.began).Seconds(), fmt.Sprintf(format, args...))
}

func (m *migration) part(name string, run func(*migration)) {
	m.Run(name, func(t *testing.T) {
		part := *m
		part.T = t
		run(&part)
	})
}

func (m *migration) admin(side *harness.Cluster) *kadm.Client {
	if side == m.kafka {
		return m.there
	}
	return m.here
}

func (m *migration) adminURL() string {
	return "http://" + m.sluice.Nodes[slices.IndexFunc(m.sluice.Nodes, (*harness.Node).Running)].HTTPAddr
}

// launch starts a line of shell that begins with `sluice`, and returns the wait for what it prints.
func (m *migration) launch(adminURL, line string) (wait func() (string, error)) {
	m.Helper()
	binary, err := harness.Binary()
	must(m.T, err)
	var out strings.Builder
	cmd := harness.Command(bounded(m.T), "sh", "-c", `exec "$0"`+strings.TrimPrefix(line, "sluice"), binary)
	cmd.Env = append(cmd.Env, "SOURCE="+bootstrapServers(m.kafka), "SLUICE_ADMIN_URL="+adminURL)
	cmd.Stdout, cmd.Stderr = &out, &out
	must(m.T, cmd.Start())
	return func() (string, error) {
		m.Helper()
		err := cmd.Wait()
		m.mark("%s\n%s", line, &out)
		return out.String(), err
	}
}

// succeed runs a command, whose output must match each pattern.
func (m *migration) succeed(line string, patterns ...string) {
	m.Helper()
	out, err := m.launch(m.adminURL(), line)()
	must(m.T, err)
	expectMatch(m.T, out, patterns...)
}

// refuse is succeed for a command that must fail.
func (m *migration) refuse(line string, patterns ...string) {
	m.Helper()
	out, err := m.launch(m.adminURL(), line)()
	if err == nil {
		m.Fatalf("%s succeeded", line)
	}
	expectMatch(m.T, out, patterns...)
}

type topicStatus struct {
	Topic, State, Problem string
	Lag, Strays, HeldMs   int64
	Direct                bool
}

// status is of the topics that match a pattern. It asks as the command does, which is too dear to poll with.
func (m *migration) status(ctx context.Context, pattern string) ([]topicStatus, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, m.adminURL()+"/api/v1/namespaces/public/default/migration?topics="+pattern, nil)
	if err != nil {
		return nil, err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	var status struct{ Topics []topicStatus }
	if err = errors.Join(err, json.Unmarshal(body, &status)); err != nil || len(status.Topics) == 0 {
		return nil, errors.Join(err, fmt.Errorf("no topics: %s: %s", resp.Status, body))
	}
	return status.Topics, nil
}

// awaitAll waits until something holds of every topic that matches a pattern.
func (m *migration) awaitAll(pattern, what string, holds func(topicStatus) bool) {
	m.Helper()
	waitUntil(m.T, pattern+" is "+what, func(ctx context.Context) error {
		topics, err := m.status(ctx, pattern)
		for _, s := range topics {
			if !holds(s) && s.State == "stopped" {
				return fmt.Errorf("%w: %+v", errHopeless, s)
			} else if !holds(s) {
				err = fmt.Errorf("%+v", s)
			}
		}
		return err
	})
	m.mark("%s is %s", pattern, what)
}

func (m *migration) awaitState(pattern, state string) {
	m.Helper()
	m.awaitAll(pattern, state, func(s topicStatus) bool { return s.State == state })
}

// offsets is topicEnds, once every partition has a leader.
func (m *migration) offsets(list func(context.Context, ...string) (kadm.ListedOffsets, error), topic string) (offsets map[int32]int64) {
	m.Helper()
	waitUntil(m.T, topic+" has offsets", func(ctx context.Context) (err error) {
		offsets, err = topicEnds(ctx, list, topic)
		return err
	})
	return offsets
}

// awaitGrowth waits until each partition of a topic has more records on one side than it has now.
func (m *migration) awaitGrowth(side *harness.Cluster, topic string) {
	m.Helper()
	before := m.offsets(m.admin(side).ListEndOffsets, topic)
	waitUntil(m.T, topic+" grows", func(ctx context.Context) error {
		ends, err := topicEnds(ctx, m.admin(side).ListEndOffsets, topic)
		for partition, end := range ends {
			if end <= before[partition] {
				return fmt.Errorf("partition %d still ends at %d", partition, end)
			}
		}
		return err
	})
}

// awaitSameBounds waits until a topic starts and ends here where it does at the source.
func (m *migration) awaitSameBounds(topic string) {
	m.Helper()
	starts, ends := m.offsets(m.there.ListStartOffsets, topic), m.offsets(m.there.ListEndOffsets, topic)
	waitUntil(m.T, topic+" has the source's bounds", func(ctx context.Context) error {
		from, err := topicEnds(ctx, m.here.ListStartOffsets, topic)
		to, failure := topicEnds(ctx, m.here.ListEndOffsets, topic)
		if !maps.Equal(from, starts) || !maps.Equal(to, ends) {
			return errors.Join(err, failure, fmt.Errorf("it is from %v to %v, want from %v to %v", from, to, starts, ends))
		}
		return nil
	})
}

// leader is that of a topic's first partition.
func (m *migration) leader(side *harness.Cluster, topic string) (node *harness.Node) {
	m.Helper()
	waitUntil(m.T, topic+" has a leader", func(ctx context.Context) error {
		topics, err := m.admin(side).ListTopics(ctx, topic)
		if id := topics[topic].Partitions[0].Leader; err == nil && id > 0 && side.Nodes[id-1].Running() {
			node = side.Nodes[id-1]
			return nil
		}
		return errors.Join(err, errors.New("it has none"))
	})
	return node
}

// deleteBefore deletes records from a topic's first partition at the source.
func (m *migration) deleteBefore(topic string, offset int64) {
	m.Helper()
	var before kadm.Offsets
	before.AddOffset(topic, 0, offset, -1)
	answers, err := m.there.DeleteRecords(bounded(m.T), before)
	must(m.T, errors.Join(err, answers.Error()))
	m.receipts.deleted(topic, 0, answers[topic][0].LowWatermark)
}

// configure changes a topic's config at the source, or with nil unsets it.
func (m *migration) configure(topic, name string, value *string) {
	m.Helper()
	change := kadm.AlterConfig{Name: name, Value: value}
	if value == nil {
		change.Op = kadm.DeleteConfig
	}
	altered, err := m.there.AlterTopicConfigs(bounded(m.T), []kadm.AlterConfig{change}, topic)
	must(m.T, err)
	must(m.T, altered[0].Err)
}

// A runbook is what is left of the steps in docs/migration.md.
type runbook struct {
	t     *testing.T
	steps []string
}

func openRunbook(t *testing.T) *runbook {
	return &runbook{t, regexp.MustCompile(`(?m)^### \d+\. `).Split(runbookSection(t, "Steps"), -1)[1:]}
}

func runbookSection(t *testing.T, title string) string {
	page, err := os.ReadFile("../../docs/migration.md")
	must(t, err)
	_, section, found := strings.Cut(string(page), "\n## "+title+"\n")
	if !found {
		t.Fatalf("the runbook has no section %q", title)
	}
	section, _, _ = strings.Cut(section, "\n## ")
	return section
}

func commandsIn(text string) (commands []string) {
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)\n```").FindAllStringSubmatch(text, -1) {
		commands = append(commands, strings.Split(block[1], "\n")...)
	}
	return commands
}

// command returns the one of the next step, which must have this verb.
func (r *runbook) command(verb string) string {
	r.t.Helper()
	title, commands := r.next()
	if len(commands) != 1 || !strings.HasPrefix(commands[0], "sluice migrate "+verb) {
		r.t.Fatalf("the runbook's step %q has the commands %q, where the test would %s", title, commands, verb)
	}
	return commands[0]
}

// byHand passes a step that has no command, and whose title must match.
func (r *runbook) byHand(pattern string) {
	r.t.Helper()
	title, commands := r.next()
	if expectMatch(r.t, title, "(?i)"+pattern); len(commands) > 0 {
		r.t.Fatalf("the runbook's step %q has the commands %q, which the test does not run", title, commands)
	}
}

func (r *runbook) next() (title string, commands []string) {
	r.t.Helper()
	if len(r.steps) == 0 {
		r.t.Fatal("the runbook has no more steps")
	}
	title, text, _ := strings.Cut(r.steps[0], "\n")
	r.steps = r.steps[1:]
	return title, commandsIn(text)
}
