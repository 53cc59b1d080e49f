package group

import (
	"context"
	"fmt"
	"slices"
	"time"

	"sluice/gateway/offsets"
	"sluice/internal/id"
)

// catchUpTimeout bounds a join's wait for news of topics, which it can do without.
const catchUpTimeout = time.Second

// ConsumerHeartbeat returns once what it tells the member is durable. A member
// that joins a classic group makes it a consumer group.
func (c *Coordinator) ConsumerHeartbeat(ctx context.Context, name offsets.Group, req ConsumerHeartbeat) (standing ConsumerStanding, err error) {
	if name.Name == "" {
		return standing, fmt.Errorf("%w: the group id is empty", ErrInvalidHeartbeat)
	}
	if err := req.validate(); err != nil {
		return standing, err
	}
	joins := req.Epoch == joinEpoch
	err = c.serve(ctx, name, func(ctx context.Context, s *shard) error {
		if joins {
			c.catchUp(ctx, name, &req)
		}
		return s.durably(ctx, name, joins, func(now time.Time, g *group) error {
			world := c.surroundingsOf(name)
			m, err := as[*consumer](g, Consumer)
			old, upgrades := g.machine.(*classic)
			if upgrades = upgrades && joins; upgrades {
				m, err = old.upgraded(now, world.topics)
			}
			if err == nil {
				standing, err = m.heartbeat(now, req, world)
			}
			if err == nil && upgrades {
				m.replies = old.abdicate(now)
				g.become(m)
			}
			return err
		})
	})
	return standing, err
}

// catchUp spares a member of a topic just made through another gateway from
// waiting a whole interval for it.
func (c *Coordinator) catchUp(ctx context.Context, name offsets.Group, req *ConsumerHeartbeat) {
	topics := c.topicsOf(name.Namespace)
	if req.pattern.compiled != nil || slices.ContainsFunc(req.Topics, func(t string) bool { return topics.named(t) == nil }) {
		ctx, cancel := context.WithTimeout(ctx, catchUpTimeout)
		defer cancel()
		_ = c.gateway.Catalog().Sync(ctx) // or else a later heartbeat finds the topic
	}
}

func (c *Coordinator) surroundingsOf(name offsets.Group) surroundings {
	return surroundings{topics: c.topicsOf(name.Namespace), settings: SettingsOf(c.gateway.Catalog(), name), room: c.room(name)}
}

// ConsumerDescription is a consumer group in detail.
type ConsumerDescription struct {
	State              State
	Epoch, TargetEpoch int32
	Assignor           string
	Members            []ConsumerMember
}

// ConsumerMember is a member in a ConsumerDescription.
type ConsumerMember struct {
	Identity
	ClientID, ClientHost, Rack string
	Epoch                      int32
	Classic                    bool
	Topics                     []string
	Regex                      string
	Assigned, Target           []TopicPartitions
}

// TopicPartitions is some of a topic's partitions.
type TopicPartitions struct {
	ID         id.Topic
	Name       string
	Partitions []int32
}

// byTopic takes partitions in order, and leaves out those of deleted topics.
func byTopic(logs []id.Log, topics topicView) (all []TopicPartitions) {
	for _, run := range runs(logs) {
		if t := topics.withID(run[0].Topic); t != nil {
			partitions := make([]int32, len(run))
			for i, log := range run {
				partitions[i] = log.Partition
			}
			all = append(all, TopicPartitions{t.ID, t.Name.Name, partitions})
		}
	}
	return all
}

// DescribeConsumer returns a consumer group and its members, or ErrNotFound.
func (c *Coordinator) DescribeConsumer(ctx context.Context, name offsets.Group) (d ConsumerDescription, err error) {
	if name.Name == "" {
		return d, ErrInvalidName
	}
	err = c.serve(ctx, name, func(ctx context.Context, s *shard) error {
		return s.withGroup(ctx, name, func(_ time.Time, g *group) error {
			m, err := as[*consumer](g, Consumer)
			if err == nil {
				d = m.describe(c.topicsOf(name.Namespace))
			}
			return err
		})
	})
	return d, err
}

func (g *consumer) describe(topics topicView) ConsumerDescription {
	d := ConsumerDescription{State: g.summary().State, Epoch: g.epoch, TargetEpoch: g.targetEpoch, Assignor: g.assignor()}
	for _, m := range g.ranked() {
		d.Members = append(d.Members, ConsumerMember{
			Identity: m.Identity, ClientID: m.ClientID, ClientHost: m.ClientHost, Rack: m.rack,
			Epoch: m.epoch, Classic: m.isClassic(), Topics: m.interest.names, Regex: m.interest.pattern.text,
			Assigned: byTopic(m.assigned(), topics), Target: byTopic(m.target, topics),
		})
	}
	return d
}
