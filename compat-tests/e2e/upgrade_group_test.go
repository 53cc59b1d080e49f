package e2e

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// A fleet is the members of one group, which read a load's topic and commit
// after each poll. Their history is checked as the load's follower's is.
type fleet struct {
	*load
	group string

	mu         sync.Mutex
	partitions [loadPartitions]history
	owners     [loadPartitions]string
}

// start adds a member, and returns what makes it leave.
func (f *fleet) start(name string, opts ...kgo.Opt) (stop func()) {
	pass := func(from, to string) func(context.Context, *kgo.Client, map[string][]int32) {
		return func(_ context.Context, _ *kgo.Client, partitions map[string][]int32) {
			f.mu.Lock()
			defer f.mu.Unlock()
			for _, p := range partitions[loadTopic] {
				if f.owners[p] != from {
					f.failOnce("partition %d passed from %q to %q while %q had it", p, from, to, f.owners[p])
				}
				f.owners[p] = to
			}
		}
	}
	client := newClient(f.t, f.seeds, append(opts,
		kgo.ConsumerGroup(f.group), kgo.ConsumeTopics(loadTopic), kgo.DisableAutoCommit(), kgo.BlockRebalanceOnPoll(),
		kgo.FetchMaxWait(200*time.Millisecond), kgo.HeartbeatInterval(100*time.Millisecond), kgo.RetryTimeout(patience),
		kgo.OnPartitionsAssigned(pass("", name)), kgo.OnPartitionsRevoked(pass(name, "")), kgo.OnPartitionsLost(pass(name, "")))...)
	ctx, cancel := context.WithCancel(f.t.Context())
	var reading sync.WaitGroup
	reading.Go(func() {
		for ctx.Err() == nil {
			f.poll(ctx, client)
			client.AllowRebalance()
		}
	})
	stop = sync.OnceFunc(func() {
		cancel()
		reading.Wait()
		client.Close()
	})
	f.t.Cleanup(stop)
	return stop
}

func (f *fleet) poll(ctx context.Context, client *kgo.Client) {
	records := client.PollFetches(ctx).Records()
	f.mu.Lock()
	for _, r := range records {
		if err := f.partitions[r.Partition].observe(r); err != nil {
			f.failOnce("the group read %s at offset %d: %v", r.Key, r.Offset, err)
		}
	}
	f.mu.Unlock()
	if len(records) == 0 || client.CommitRecords(ctx, records...) != nil {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, r := range records {
		f.partitions[r.Partition].committed = r.Offset + 1
	}
}

// awaitWork waits until the named members have equal shares, and have committed more of each.
func (f *fleet) awaitWork(names ...string) {
	f.t.Helper()
	began := time.Now()
	defer func() { f.t.Logf("%q took %v", names, time.Since(began).Round(time.Millisecond)) }()
	var before *[loadPartitions]history
	eventually(f.t, func() error {
		f.mu.Lock()
		defer f.mu.Unlock()
		shares := map[string]int{}
		for _, owner := range f.owners {
			shares[owner]++
		}
		for _, name := range names {
			if shares[name] != loadPartitions/len(names) {
				return fmt.Errorf("the owners are %q, want %q", f.owners, names)
			}
		}
		if before == nil {
			before = new(f.partitions)
		}
		for p, h := range f.partitions {
			if h.committed <= before[p].committed {
				return fmt.Errorf("partition %d stays at %d", p, h.committed)
			}
		}
		return nil
	})
}

func TestLiveGroupIsUpgradedOneMemberAtATimeWhileItsCoordinatorIsKilled(t *testing.T) {
	sluiceOnly(t)
	c := runThree(t)
	f := &fleet{load: startLoad(t, c.KafkaAddrs()), group: "fleet"}
	admin := newAdmin(t, f.seeds...)
	names := []string{"classic 0", "classic 1", "classic 2"}
	var stops []func()
	for _, name := range names {
		stops = append(stops, f.start(name))
	}
	f.awaitWork(names...)

	for i := range names {
		stops[i]()
		names[i] = fmt.Sprint("upgraded ", i)
		f.start(names[i], kgo.ServerSideBalancer())
		if i == 1 { // the group has members of both protocols, and partitions on the move
			coordinator := admin.FindGroupCoordinators(bounded(t), f.group)[f.group]
			must(t, coordinator.Err)
			for _, n := range c.Nodes {
				if int32(n.ID) == coordinator.NodeID {
					n.Kill()
				}
			}
		}
		f.awaitWork(names...)
	}

	var described kadm.DescribedConsumerGroups
	eventually(t, func() (err error) { // the admin client remembers the coordinator that was killed
		described, err = admin.DescribeConsumerGroups(bounded(t), f.group)
		return errors.Join(err, described.Error())
	})
	equal(t, "members", len(described[f.group].Members), len(names))
	for _, m := range described[f.group].Members {
		equal(t, "type of a member", m.MemberType, 1)
	}
	f.finish()
	for p, all := range f.load.partitions {
		eventually(t, func() error {
			f.mu.Lock()
			defer f.mu.Unlock()
			if got := len(f.partitions[p].read); got != len(all.acked) {
				return fmt.Errorf("the group read %d of the %d records in partition %d", got, len(all.acked), p)
			}
			return nil
		})
	}
}
