package migrate

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/geo/migrate/source"
	"sluice/metadata"
)

func (p *planner) topics(ctx context.Context) problems {
	configs, err := p.configsOf(ctx, p.from, p.ns, p.in.moving)
	found := unread("topics' configs", err, "DescribeConfigs on the topics")
	for _, name := range p.in.moving {
		t := PlannedTopic{Topic: name, Partitions: len(p.layout.Topics[name].Leaders), Configs: map[string]string{}}
		maps.Copy(t.Configs, configs[name].configs)
		p.plan.Topics = append(p.plan.Topics, t)
		found.join(p.judge(t, configs[name]))
	}
	found.join(p.measure(ctx, configs))
	return found
}

func (p *planner) judge(t PlannedTopic, c carried) (found problems) {
	about, name := "topic "+t.Topic, metadata.TopicName{Namespace: p.ns, Name: t.Topic}
	var policies metadata.Policies
	p.frontend.Configure(p.ns, &policies, changes(nil, c.configs))
	item, _ := p.passages.Get(keyOf(p.ns, t.Topic))
	if here := p.catalog().Get(name); here != nil && here.ID != item.Value.Topic {
		found.add(true, about, "a topic of that name is here", "save its records and delete it, leave it out with --topics, or use another namespace")
	} else if err := p.catalog().Validate(name, int32(t.Partitions), policies); here == nil && err != nil {
		found.add(true, about, "it cannot be made here: "+err.Error(), "mend that, or leave it out with --topics")
	}
	for _, why := range c.left {
		found.add(false, about, why.Error(), "the topic is copied without that config")
	}
	if c.described["unclean.leader.election.enable"] == "true" {
		found.add(false, about, "with unclean.leader.election.enable the source may drop records that have been copied, which stops the copy", "turn it off until the topic is promoted")
	}
	if slices.ContainsFunc(p.layout.Topics[t.Topic].Leaders, func(l source.Leader) bool { return l.Broker < 0 }) {
		found.add(true, about, "a partition has no leader", "the copy waits until it has one")
	}
	return found
}

// measure estimates the topics that the brokers do not report whole, and those that are partly in a remote tier.
func (p *planner) measure(ctx context.Context, configs map[string]carried) (found problems) {
	sizes := p.from.Sizes(ctx)
	var unsized []source.Partition
	for i, t := range p.plan.Topics {
		var sum int64
		var led []source.Partition
		whole := configs[t.Topic].described["remote.storage.enable"] != "true"
		for index := range int32(t.Partitions) {
			size, known := sizes[source.Position{Topic: t.Topic, Index: index}]
			sum, whole = sum+size, whole && known
			if at := p.layout.Partition(t.Topic, index); at.Leader.Broker >= 0 {
				led = append(led, at)
			}
		}
		if whole {
			p.plan.Topics[i].Bytes, p.plan.Bytes = &sum, p.plan.Bytes+sum
		} else {
			unsized = append(unsized, led...)
		}
	}
	if len(unsized) == 0 {
		return nil
	}
	guesses, err := p.from.Estimate(ctx, unsized)
	for i, t := range p.plan.Topics {
		if guess, known := guesses[t.Topic]; known {
			p.plan.Topics[i].Bytes, p.plan.Topics[i].Estimated, p.plan.Bytes = &guess, true, p.plan.Bytes+guess
		}
	}
	found = unread("bytes to copy", err, "Describe on the topics")
	found.add(false, "bytes to copy", "the brokers did not report some topics' sizes, so those are estimated from their offsets and first records",
		"for exact ones, give the source's login Describe on the cluster")
	return found
}

func (p *planner) groups(ctx context.Context) (found problems) {
	listed, _ := p.from.Admin().ListGroups(ctx) // Groups fails if this does
	for name, g := range listed {
		if g.ProtocolType == "share" {
			found.add(true, "share group "+name, "what it has acknowledged is not copied", "let it drain the source, and set its start here with kafka-share-groups --reset-offsets")
		}
	}
	live, err := p.from.Groups(ctx)
	commits, failure := p.from.Commits(ctx, slices.Collect(maps.Keys(live)), false)
	found.join(unread("groups", cmp.Or(err, failure), "Describe on the groups"))
	var names []string
	for _, name := range slices.Sorted(maps.Keys(commits)) {
		g := PlannedGroup{Group: name, Live: live[name]}
		for at := range commits[name] {
			if anyNamed(p.in.moving, at.Topic, false) {
				g.Partitions++
			}
		}
		if g.Partitions == 0 {
			continue
		}
		if p.plan.Groups, names = append(p.plan.Groups, g), append(names, name); g.Partitions < len(commits[name]) {
			found.add(false, "group "+name, "it also reads topics that are not chosen, and a group runs on one side at a time", "migrate all its topics together")
		}
	}
	if len(names) == 0 {
		return found
	}
	resp, _ := (&kmsg.DescribeGroupsRequest{Groups: names, IncludeAuthorizedOperations: true}).RequestWith(ctx, p.from) // those that answer will do
	for _, g := range cmp.Or(resp, &kmsg.DescribeGroupsResponse{}).Groups {
		if g.ErrorCode == 0 && lacks(g.AuthorizedOperations, kmsg.ACLOperationRead) {
			found.add(true, "group "+g.Group, "the source's login may not Read it, so commits made here cannot go back", "give it that right")
		}
	}
	return found
}

func (p *planner) transactions(ctx context.Context) (found problems) {
	req := kmsg.NewPtrListTransactionsRequest()
	req.StateFilters = []string{"Ongoing"}
	listed, err := req.RequestWith(ctx, p.from)
	if err == nil {
		err = kerr.ErrorForCode(listed.ErrorCode)
	}
	if err != nil || len(listed.TransactionStates) == 0 {
		return unread("open transactions", err, "Describe on the transactional ids")
	}
	describe := kmsg.NewPtrDescribeTransactionsRequest()
	for _, t := range listed.TransactionStates {
		describe.TransactionalIDs = append(describe.TransactionalIDs, t.TransactionalID)
	}
	described, err := describe.RequestWith(ctx, p.from)
	if err != nil {
		return unread("open transactions", err, "Describe on the transactional ids")
	}
	for _, t := range described.TransactionStates {
		for _, topic := range t.Topics {
			if anyNamed(p.in.moving, topic.Topic, false) {
				found.add(false, "transactional id "+t.TransactionalID, fmt.Sprintf("it has a transaction open in topic %s", topic.Topic),
					"its producer stays at the source until promotion, and stops for that; promote its topics together")
			}
		}
	}
	return found
}
