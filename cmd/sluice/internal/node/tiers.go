package node

import (
	"math"
	"time"

	"github.com/spf13/pflag"

	"sluice/internal/config"
	"sluice/offload"
)

// bucketSettings say where ledgers are offloaded to. When is a part of the policy.
type bucketSettings struct {
	url              string
	rate, cacheBytes int64
	uploadGrace      time.Duration
}

func (s *Settings) bindTiers(f *pflag.FlagSet) {
	b, t := &s.bucket, &s.policy.Tiers
	b.rate, b.cacheBytes, b.uploadGrace = -1, 256<<20, 5*time.Minute

	f.StringVar(&b.url, "offload-url", "", "where sealed ledgers go: s3://bucket/prefix, file:///dir or hdfs://namenode:port/dir; empty is off")
	f.Var(config.Limit(&t.OffloadAfter, config.Duration(&t.OffloadAfter, 0, math.MaxInt64)),
		"offload-after", "the time from a ledger's seal to its upload, or unlimited")
	f.Var(config.Limit(&t.OffloadBytes, config.Size(&t.OffloadBytes, 0, math.MaxInt64)),
		"offload-bytes", "how much of each partition may wait for that time, or unlimited")
	f.Var(config.Limit(&t.OffloadLag, config.Duration(&t.OffloadLag, 0, math.MaxInt64)),
		"offload-delete-lag", "the time from a ledger's upload to its deletion on the bookies, or unlimited")
	f.Var(config.Limit(&b.rate, config.Size(&b.rate, 1<<10, math.MaxInt64)), "offload-rate", "the most that this gateway uploads in a second, or unlimited")
	f.Var(config.Size(&b.cacheBytes, 1<<20, math.MaxInt64), "offload-cache-bytes", "memory for what is read from the bucket")
	f.Var(config.Duration(&b.uploadGrace, time.Millisecond, 24*time.Hour), "offload-upload-grace", "how late an abandoned upload may still reach the store, and be removed")

	f.Var(diskClass(&t.HotClass), "hot-class", "the disk class that takes new ledgers: ssd or hdd (default any)")
	f.Var(diskClass(&t.WarmClass), "warm-class", "the disk class that sealed ledgers move to: ssd or hdd (default none)")
	f.Var(config.Duration(&t.WarmAfter, 0, math.MaxInt64), "warm-after", "the time from a ledger's seal to that move")
}

func (s *Settings) checkTiers() error {
	t := s.policy.Tiers
	switch {
	case !s.has(roleGateway):
		s.bucket.url = ""
	case s.standalone && t.HotClass != "" && t.HotClass != s.disk.class:
		return config.Errorf("hot-class", "standalone has one bookie, and its --disk-class is not %s", t.HotClass)
	case s.standalone && t.WarmClass != "":
		return config.Errorf("warm-class", "standalone has one bookie, so ledgers have no other to move to; a cluster is run by sluice serve")
	}
	return nil
}

// openBucket checks the URL and contacts nothing, so a node starts while its store is down.
func (n *Node) openBucket() (err error) {
	s := n.settings
	if s.bucket.url == "" {
		for _, name := range []string{"offload-after", "offload-bytes", "offload-delete-lag", "offload-rate", "offload-cache-bytes"} {
			if f := s.flags.Lookup(name); s.has(roleGateway) && f.Value.String() != f.DefValue {
				n.logger.Warn("--" + name + " has no effect: nothing is offloaded without --offload-url")
			}
		}
		return nil
	}
	n.bucket, err = offload.Open(s.bucket.url, offload.Options{
		UploadBytesPerSecond: max(s.bucket.rate, 0), CacheBytes: s.bucket.cacheBytes, Logger: n.logger, Metrics: n.metrics,
	})
	if err != nil {
		return config.Errorf("offload-url", "%w", err)
	}
	n.onClose("bucket", func() error {
		n.bucket.Close()
		return nil
	})
	return nil
}
