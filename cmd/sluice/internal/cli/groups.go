package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"sluice/internal/config"
)

func (c *client) groupsCommand() *cobra.Command {
	return parent("groups", "List, inspect, move and delete consumer groups",
		c.verb("list", "List the groups", listGroups),
		c.verb("describe GROUP", "Show a group's members, offsets and lag", describeGroup),
		c.resetGroupCommand(),
		c.verb("delete GROUP", "Delete a group that has no members, and its offsets", deleteGroup))
}

type groupSummary struct {
	Name        string `json:"name"`
	State       string `json:"state"`
	Coordinator int32  `json:"coordinator"`
	Type        string `json:"type"`
}

type groupList []groupSummary

func listGroups(ctx context.Context, k cluster, _ []string) (report, error) {
	groups, err := k.ListGroups(ctx)
	list := groupList{}
	for _, g := range groups.Sorted() {
		list = append(list, groupSummary{g.Group, g.State, g.Coordinator, g.GroupType})
	}
	return list, err
}

func (l groupList) write(t table) {
	t.row("GROUP", "STATE", "COORDINATOR", "TYPE")
	for _, g := range l {
		t.row(g.Name, g.State, g.Coordinator, g.Type)
	}
}

type groupReport struct {
	groupSummary
	Lag        int64          `json:"lag"`
	Members    []groupMember  `json:"members"`
	Partitions []partitionLag `json:"partitions"`
}

type groupMember struct {
	ID       string `json:"id"`
	ClientID string `json:"clientId"`
	Host     string `json:"host"`
}

// partitionLag has -1 for a number that is not known.
type partitionLag struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Committed int64  `json:"committedOffset"`
	End       int64  `json:"endOffset"`
	Lag       int64  `json:"lag"`
	Member    string `json:"member"`
	Problem   string `json:"problem,omitempty"`
}

func describeGroup(ctx context.Context, k cluster, args []string) (report, error) {
	lags, err := k.Lag(ctx, args[0])
	g := lags[args[0]]
	if err := cmp.Or(err, g.Error()); errors.Is(err, kerr.GroupIDNotFound) || g.State == "Dead" {
		return describeConsumerGroup(ctx, k, args[0])
	} else if err != nil {
		return nil, fmt.Errorf("group %q: %w", args[0], err)
	}
	r := groupReport{groupSummary{g.Group, g.State, g.Coordinator.NodeID, "classic"}, 0, []groupMember{}, nil}
	for _, m := range g.Members {
		r.Members = append(r.Members, groupMember{m.MemberID, m.ClientID, m.ClientHost})
	}
	r.setLag(g.Lag)
	return r, nil
}

// describeConsumerGroup describes a group of the consumer protocol, which kadm's Lag does not know.
func describeConsumerGroup(ctx context.Context, k cluster, name string) (report, error) {
	groups, err := k.DescribeConsumerGroups(ctx, name)
	g := groups[name]
	if err := cmp.Or(err, g.Err); errors.Is(err, kerr.GroupIDNotFound) {
		return nil, k.missingGroup(ctx, name)
	} else if err != nil {
		return nil, fmt.Errorf("group %q: %w", name, err)
	}
	committed, err := k.FetchOffsets(ctx, name)
	if err != nil {
		return nil, fmt.Errorf("group %q: %w", name, err)
	}
	partitions := g.AssignedPartitions()
	partitions.Merge(committed.Partitions())
	var starts, ends kadm.ListedOffsets
	if topics := partitions.Topics(); len(topics) > 0 {
		// A partition that cannot be listed says so in its row.
		starts, _ = k.ListStartOffsets(ctx, topics...)
		ends, _ = k.ListEndOffsets(ctx, topics...)
	}
	// The calculation covers every listed partition of a topic that has an entry.
	for topic := range partitions {
		if committed[topic] == nil {
			committed[topic] = map[int32]kadm.OffsetResponse{}
		}
	}
	r := groupReport{groupSummary{name, g.State, g.Coordinator.NodeID, "consumer"}, 0, []groupMember{}, nil}
	r.setLag(kadm.CalculateGroupLagWithStartOffsets(kadm.DescribedGroup{}, committed, starts, ends))
	for _, m := range g.Members {
		r.Members = append(r.Members, groupMember{m.MemberID, m.ClientID, m.ClientHost})
		for i, p := range r.Partitions {
			if m.Assignment.Lookup(p.Topic, p.Partition) {
				r.Partitions[i].Member = m.MemberID
			}
		}
	}
	return r, nil
}

func (r *groupReport) setLag(lag kadm.GroupLag) {
	r.Lag, r.Partitions = lag.Total(), []partitionLag{}
	for _, l := range lag.Sorted() {
		p := partitionLag{Topic: l.Topic, Partition: l.Partition, Committed: l.Commit.At, End: l.End.Offset, Lag: l.Lag}
		if l.Member != nil {
			p.Member = l.Member.MemberID
		}
		if l.Err != nil {
			p.End, p.Problem = -1, l.Err.Error()
		}
		r.Partitions = append(r.Partitions, p)
	}
}

func (r groupReport) write(t table) {
	t.row("Group", r.Name)
	t.row("Type", r.Type)
	t.row("State", r.State)
	t.row("Coordinator", r.Coordinator)
	t.row("Lag", r.Lag)
	t.heading("TOPIC", "PARTITION", "COMMITTED", "END", "LAG", "MEMBER")
	for _, p := range r.Partitions {
		t.row(p.Topic, p.Partition, known(p.Committed), known(p.End), known(p.Lag), cmp.Or(p.Problem, p.Member))
	}
	if len(r.Members) > 0 {
		t.heading("MEMBER", "CLIENT", "HOST")
	}
	for _, m := range r.Members {
		t.row(m.ID, m.ClientID, m.Host)
	}
}

func deleteGroup(ctx context.Context, k cluster, args []string) (report, error) {
	switch r, err := k.DeleteGroup(ctx, args[0]); {
	case errors.Is(err, kerr.GroupIDNotFound):
		return nil, k.missingGroup(ctx, args[0])
	case errors.Is(err, kerr.NonEmptyGroup):
		return nil, activeGroup(args[0])
	default:
		return done("Deleted group %s", args[0]), refusal(err, r.ErrMessage)
	}
}

func (k cluster) missingGroup(ctx context.Context, name string) error {
	groups, _ := k.ListGroups(ctx) // only for the hint
	if groups[name].GroupType == "share" {
		return fmt.Errorf("group %q is a share group; see it with kafka-share-groups.sh", name)
	}
	return fmt.Errorf("group %q does not exist%s", name, cmp.Or(config.Suggest(name, groups.Groups()), "; see sluice groups list"))
}

func activeGroup(name string) error {
	return fmt.Errorf("group %q has members; stop its consumers first", name)
}

type offsetMove struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	From      int64  `json:"from"` // -1 if nothing was committed
	To        int64  `json:"to"`
}

type offsetMoves []offsetMove

func (c *client) resetGroupCommand() *cobra.Command {
	var (
		topicArg  string
		to        position
		partition int32 = everyPartition
		dryRun    bool
	)
	cmd := c.verb("reset GROUP", "Move the offsets of a group that has no members", func(ctx context.Context, k cluster, args []string) (report, error) {
		if topicArg == "" || to.text == "" {
			return nil, errors.New("give both --topic and --to")
		}
		t, err := k.topic(ctx, topicArg, false)
		if err != nil {
			return nil, err
		}
		targets, err := to.resolve(ctx, k, t, partition)
		if err != nil {
			return nil, err
		}
		return resetGroup(ctx, k, args[0], t, targets, dryRun)
	})
	cmd.Flags().StringVarP(&topicArg, "topic", "t", "", "the topic whose offsets move")
	cmd.Flags().Var(&to, "to", positionHelp)
	cmd.Flags().VarP(config.Int(&partition, everyPartition, math.MaxInt32), "partition", "p", "the one partition to move; -1 is all")
	config.BoolVar(cmd.Flags(), &dryRun, "dry-run", "show the moves without making them")
	return cmd
}

func resetGroup(ctx context.Context, k cluster, group string, t topic, targets map[int32]int64, dryRun bool) (report, error) {
	committed, err := k.FetchOffsets(ctx, group)
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, fmt.Errorf("group %q: %w", group, err)
	}
	var moves offsetMoves
	var offsets kadm.Offsets
	for _, partition := range slices.Sorted(maps.Keys(targets)) {
		move := offsetMove{t.name, partition, -1, targets[partition]}
		if old, ok := committed.Lookup(t.name, partition); ok {
			move.From = old.At
		}
		moves = append(moves, move)
		offsets.Add(kadm.Offset{Topic: t.name, TopicID: t.id, Partition: partition, At: move.To, LeaderEpoch: -1})
	}
	if dryRun {
		return moves, nil
	}
	if err := k.CommitAllOffsets(ctx, group, offsets); groupMovedOn(err) {
		return nil, activeGroup(group)
	} else if errors.Is(err, kerr.GroupIDNotFound) {
		return nil, k.missingGroup(ctx, group)
	} else if err != nil {
		return nil, fmt.Errorf("group %q: %w", group, err)
	}
	return moves, nil
}

func (moves offsetMoves) write(t table) {
	t.row("TOPIC", "PARTITION", "FROM", "TO")
	for _, m := range moves {
		t.row(m.Topic, m.Partition, known(m.From), m.To)
	}
}
