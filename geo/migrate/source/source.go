// Package source is a client of the Kafka cluster that is being left. It sends
// requests to the brokers that it chooses, and hands batches over as they came.
package source

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
)

// lanes is how many connections to a broker carry writes, and as many reads besides
// the copy's. A broker serves a connection one request at a time.
const lanes = 8

// Cluster is a connection to a source. Any number of goroutines may use it.
type Cluster struct {
	main  *kgo.Client
	lanes [lanes]*kgo.Client
	turn  atomic.Uint32
}

// Dial connects only once there is a request. The result must be closed.
func Dial(s Settings) (_ *Cluster, err error) {
	opts, err := s.options()
	if err != nil {
		return nil, err
	}
	versions := kversion.Stable()
	// Later versions name topics by id, and the source's are not ours.
	versions.SetMaxKeyVersion(kmsg.OffsetFetch.Int16(), 9)
	versions.SetMaxKeyVersion(kmsg.OffsetCommit.Int16(), 9)
	opts = append(opts, kgo.ClientID("sluice-migration"), kgo.MaxVersions(versions), kgo.DisableClientMetrics(),
		kgo.MetadataMinAge(100*time.Millisecond), kgo.DialTimeout(dialTimeout), kgo.RetryTimeout(3*time.Second))
	c := &Cluster{}
	if c.main, err = kgo.NewClient(opts...); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrSettings, err)
	}
	for i := range c.lanes {
		c.lanes[i], _ = kgo.NewClient(opts...) // the options were just accepted
	}
	return c, nil
}

// Close ends every request.
func (c *Cluster) Close() {
	c.main.Close()
	for _, lane := range c.lanes {
		lane.Close()
	}
}

// Admin makes the requests that any broker may answer, or that go to a coordinator.
func (c *Cluster) Admin() *kadm.Client { return kadm.NewClient(c.main) }

// Request is Admin for a request that is made by hand.
func (c *Cluster) Request(ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
	return c.main.Request(ctx, req)
}

func (c *Cluster) lane() *kgo.Client { return c.lanes[c.turn.Add(1)%lanes] }

var errNoLeader = errors.New("the partition has no leader")

func send[R kmsg.Response](ctx context.Context, client *kgo.Client, broker int32, req kmsg.Request) (none R, err error) {
	if broker < 0 {
		return none, errNoLeader
	}
	resp, err := client.Broker(int(broker)).Request(ctx, req)
	if err != nil {
		return none, fmt.Errorf("broker %d: %w", broker, err)
	}
	return resp.(R), nil
}
