package main

import (
	"context"
	"fmt"
	"log"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	joinTime  quantity = "s from a join"
	leaveTime quantity = "s from a leave"

	groupMembers, groupPartitions = 100, 400
	// groupChanges is how many joins, and leaves, a figure is the mean of.
	groupChanges = 4
	// heartbeatSpan is the longest that either system lets a member go between heartbeats by default.
	heartbeatSpan = 5 * time.Second
)

func rebalanceRows() []row {
	of := func(name, protocol string, opts ...kgo.Opt) row {
		title := fmt.Sprintf("Kafka's defaults, %s of %d members: s to rebalance when one ", protocol, groupMembers)
		return row{
			name: name, nodes: 1, measure: func(t *trial, ctx context.Context) error { return t.rebalance(ctx, opts) },
			goals: []goal{{title + "joins", joinTime, kafka, 1}, {title + "leaves", leaveTime, kafka, 1}},
		}
	}
	return []row{of("rebalance-classic", "a classic group"), of("rebalance-848", "a KIP-848 group", kgo.ServerSideBalancer())}
}

// A group is consumers that never commit, on partitions that each hold one record.
// So a new owner has something to read at once, and the servers have no other load.
type group struct {
	opts    []kgo.Opt
	running sync.WaitGroup

	mu      sync.Mutex
	members map[*member]bool // by mu, as are their fields
	changed time.Time        // when a partition was last given, taken or read
}

type member struct {
	leave context.CancelFunc
	owned map[int32]bool // true once it has read the partition's record
}

func (g *group) update(change func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	change()
	g.changed = time.Now()
}

func (g *group) join(ctx context.Context) (*member, error) {
	m := &member{owned: map[int32]bool{}}
	each := func(do func(partition int32)) func(context.Context, *kgo.Client, map[string][]int32) {
		return func(_ context.Context, _ *kgo.Client, partitions map[string][]int32) {
			for _, p := range partitions[pulseTopic] {
				g.update(func() { do(p) })
			}
		}
	}
	gain, lose := each(func(p int32) { m.owned[p] = false }), each(func(p int32) { delete(m.owned, p) })
	client, err := kgo.NewClient(append([]kgo.Opt{kgo.OnPartitionsAssigned(gain), kgo.OnPartitionsRevoked(lose), kgo.OnPartitionsLost(lose)}, g.opts...)...)
	if err != nil {
		return nil, err
	}
	ctx, m.leave = context.WithCancel(ctx)
	g.update(func() { g.members[m] = true })
	g.running.Go(func() {
		defer client.Close()
		for ctx.Err() == nil {
			for r := range client.PollFetches(ctx).RecordsAll() {
				g.update(func() {
					if _, owns := m.owned[r.Partition]; owns {
						m.owned[r.Partition] = true
					}
				})
			}
		}
	})
	return m, nil
}

// settled reports whether each partition has one owner, who has read it, and no member has two more than another.
func (g *group) settled() bool {
	owned, share := map[int32]bool{}, groupPartitions/len(g.members)
	for m := range g.members {
		if len(m.owned) < share || len(m.owned) > share+1 {
			return false
		}
		for p, read := range m.owned {
			if !read || owned[p] {
				return false
			}
			owned[p] = true
		}
	}
	return len(owned) == groupPartitions
}

// awaitSettled returns when the group came to be so.
func (g *group) awaitSettled(ctx context.Context) (at time.Time, err error) {
	err = poll(ctx, "the group has rebalanced", func() bool {
		g.mu.Lock()
		defer g.mu.Unlock()
		at = g.changed
		return g.settled()
	})
	return at, err
}

func (t *trial) rebalance(ctx context.Context, protocol []kgo.Opt) error {
	if err := t.cluster.Start(ctx); err != nil {
		return err
	}
	seeds := t.cluster.KafkaAddrs()
	if err := fillGroupTopic(ctx, seeds); err != nil {
		return err
	}
	g := &group{members: map[*member]bool{}, opts: append(hasty(kgo.SeedBrokers(seeds...), kgo.DisableClientMetrics(),
		kgo.ConsumerGroup("bench"), kgo.ConsumeTopics(pulseTopic), kgo.DisableAutoCommit(),
		// As Java's does. A new partition waits for the fetch that is under way.
		kgo.FetchMaxWait(500*time.Millisecond)), protocol...)}
	defer g.running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for range groupMembers {
		if _, err := g.join(ctx); err != nil {
			return err
		}
	}
	if _, err := g.awaitSettled(ctx); err != nil {
		return err
	}
	if err := sleep(ctx, t.warmup); err != nil {
		return err
	}

	var extra *member
	var spent [2]time.Duration // on joins, and on leaves
	for i := range 2 * groupChanges {
		// A rebalance sets the members' heartbeats in step, so the changes are spread over their interval.
		err := sleep(ctx, heartbeatSpan+heartbeatSpan*time.Duration(i/2)/groupChanges)
		if err != nil {
			return err
		}
		began := time.Now()
		if i%2 == 1 {
			g.update(func() { delete(g.members, extra) })
			extra.leave()
		} else if extra, err = g.join(ctx); err != nil {
			return err
		}
		settled, err := g.awaitSettled(ctx)
		if err != nil {
			return err
		}
		log.Printf("%s, %s: change %d took %s s", t.row.name, t.system, i+1, number(settled.Sub(began).Seconds()))
		spent[i%2] += settled.Sub(began)
	}
	t.record(joinTime, spent[0].Seconds()/groupChanges)
	t.record(leaveTime, spent[1].Seconds()/groupChanges)
	return nil
}

func fillGroupTopic(ctx context.Context, seeds []string) error {
	if err := createPulseTopic(ctx, seeds, groupPartitions); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, pulsePatience)
	defer cancel()
	client, err := kgo.NewClient(hasty(kgo.WithContext(ctx), kgo.SeedBrokers(seeds...), kgo.DisableClientMetrics(), kgo.RecordPartitioner(kgo.ManualPartitioner()))...)
	if err != nil {
		return err
	}
	defer client.Close()
	var records []*kgo.Record
	for p := range int32(groupPartitions) {
		records = append(records, &kgo.Record{Topic: pulseTopic, Partition: p, Value: []byte("first")})
	}
	return client.ProduceSync(ctx, records...).FirstErr()
}
