package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/internal/id"
)

// groupsInRequest bounds an OffsetFetch.
const groupsInRequest = 256

// Position is a partition by its topic's name.
type Position struct {
	Topic string `json:"topic"`
	Index int32  `json:"partition"`
}

// Commit is where a group is in a partition.
type Commit struct {
	Offset   id.Offset `json:"offset"`
	Metadata string    `json:"metadata,omitempty"`
}

// Groups says of each group that can commit offsets whether it has members. With
// an error it still returns those of the brokers that answered.
func (c *Cluster) Groups(ctx context.Context) (live map[string]bool, err error) {
	listed, err := c.Admin().ListGroups(ctx)
	if err != nil {
		err = fmt.Errorf("listing the source's groups: %w", err)
	}
	hasMembers := func(state string) bool { return state != "Empty" && state != "Dead" }
	var unknown []string // before Kafka 2.6 the list has no states
	live = make(map[string]bool, len(listed))
	for name, g := range listed {
		if g.ProtocolType == "share" {
			continue
		}
		if live[name] = hasMembers(g.State); g.State == "" {
			unknown = append(unknown, name)
		}
	}
	if len(unknown) == 0 {
		return live, err
	}
	described, failure := c.Admin().DescribeGroups(ctx, unknown...)
	for name, g := range described {
		live[name] = hasMembers(g.State)
	}
	return live, cmp.Or(err, failure)
}

// Commits returns each group's offsets. With stable, a group that has some in an open
// transaction fails with kerr.UnstableOffsetCommit. With an error it still returns the others'.
func (c *Cluster) Commits(ctx context.Context, groups []string, stable bool) (all map[string]map[Position]Commit, err error) {
	all = make(map[string]map[Position]Commit, len(groups))
	for chunk := range slices.Chunk(groups, groupsInRequest) {
		req := kmsg.NewPtrOffsetFetchRequest()
		req.RequireStable = stable
		for _, name := range chunk {
			g := kmsg.NewOffsetFetchRequestGroup()
			g.Group = name
			req.Groups = append(req.Groups, g)
		}
		resp, failure := req.RequestWith(ctx, c.main)
		if err = cmp.Or(err, failure); resp == nil {
			continue
		}
		for _, g := range resp.Groups {
			commits, failure := commitsOf(g)
			if failure != nil {
				err = cmp.Or(err, fmt.Errorf("group %s: %w", g.Group, failure))
				continue
			}
			all[g.Group] = commits
		}
	}
	if err != nil {
		return all, fmt.Errorf("reading the source's commits: %w", err)
	}
	return all, nil
}

func commitsOf(g kmsg.OffsetFetchResponseGroup) (map[Position]Commit, error) {
	if err := kerr.ErrorForCode(g.ErrorCode); err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, err
	}
	commits := map[Position]Commit{}
	for _, t := range g.Topics {
		for _, p := range t.Partitions {
			if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
				return nil, err
			}
			if p.Offset >= 0 {
				commits[Position{t.Topic, p.Partition}] = Commit{id.Offset(p.Offset), *cmp.Or(p.Metadata, new(""))}
			}
		}
	}
	return commits, nil
}

// Commit stores offsets for a group, which the source refuses if that has members.
func (c *Cluster) Commit(ctx context.Context, group string, commits map[Position]Commit) error {
	req, topics := kmsg.NewPtrOffsetCommitRequest(), map[string][]kmsg.OffsetCommitRequestTopicPartition{}
	req.Group = group
	for at, commit := range commits {
		p := kmsg.NewOffsetCommitRequestTopicPartition()
		p.Partition, p.Offset, p.Metadata = at.Index, int64(commit.Offset), &commit.Metadata
		topics[at.Topic] = append(topics[at.Topic], p)
	}
	for name, partitions := range topics {
		req.Topics = append(req.Topics, kmsg.OffsetCommitRequestTopic{Topic: name, Partitions: partitions})
	}
	resp, err := req.RequestWith(ctx, c.main)
	for i := 0; err == nil && i < len(resp.Topics); i++ {
		for _, p := range resp.Topics[i].Partitions {
			err = cmp.Or(err, kerr.ErrorForCode(p.ErrorCode))
		}
	}
	if err != nil {
		return fmt.Errorf("committing the offsets of group %s on the source: %w", group, err)
	}
	return nil
}
