package kafkaproto

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/auth"
	"sluice/gateway/catalog"
	"sluice/gateway/managedlog"
	"sluice/gateway/slot"
	"sluice/metadata"
)

// logDir stands for the bookies. A gateway has no disk.
const logDir = "/bookies"

// parallelSizes is wide because reads of etcd that wait together share a transaction.
const parallelSizes = 128

// capacity is the bookies' together. UIs poll for it, and finding it reads the record of every ledger.
type capacity struct {
	total, usable int64
	at            time.Time
}

const capacityKept = time.Minute

type sizedPartition struct {
	topic *catalog.Topic
	index int32
	bytes int64
	err   error
}

// describeLogDirs serves DescribeLogDirs: one directory, with the partitions that
// this gateway owns. Version 4 adds the size of its volume.
func (s *session) describeLogDirs(ctx context.Context, req *kmsg.DescribeLogDirsRequest) kmsg.Response {
	ctx, cancel := context.WithTimeout(ctx, defaultTimeout)
	defer cancel()
	resp := req.ResponseKind().(*kmsg.DescribeLogDirsResponse)
	if resp.ErrorCode = errorCode(s.authorize(auth.Describe, s.clusterResource())); resp.ErrorCode != 0 {
		return resp
	}
	dir := kmsg.NewDescribeLogDirsResponseDir()
	dir.Dir = logDir
	parts := s.ownedPartitions(ctx, req.Topics)
	parallel(parts, parallelSizes, func(p *sizedPartition) { p.bytes, p.err = s.server.gateway.LocalBytes(ctx, p.topic, p.index) })
	for _, p := range parts {
		if hasLeft(p.err) {
			continue
		}
		if p.err != nil {
			dir.ErrorCode, dir.Topics = kerr.KafkaStorageError.Code, nil
			break
		}
		if n := len(dir.Topics); n == 0 || dir.Topics[n-1].Topic != p.topic.Name.Name {
			dir.Topics = append(dir.Topics, kmsg.DescribeLogDirsResponseDirTopic{Topic: p.topic.Name.Name})
		}
		out := &dir.Topics[len(dir.Topics)-1]
		out.Partitions = append(out.Partitions, kmsg.DescribeLogDirsResponseDirTopicPartition{Partition: p.index, Size: p.bytes})
	}
	if req.Version >= 4 && dir.ErrorCode == 0 && s.allows(auth.Describe, auth.Cluster()) { // it tells what other tenants store
		dir.TotalBytes, dir.UsableBytes = s.volume(ctx)
	}
	resp.Dirs = append(resp.Dirs, dir)
	return resp
}

// hasLeft reports whether a partition has moved or been deleted.
func hasLeft(err error) bool {
	return errors.Is(err, slot.ErrNotOwner) || errors.Is(err, catalog.ErrNotFound) || errors.Is(err, metadata.ErrLogLost) || errors.Is(err, managedlog.ErrClosed)
}

// ownedPartitions is those of the asked that are here, in order. Nil asks for all.
func (s *session) ownedPartitions(ctx context.Context, asked []kmsg.DescribeLogDirsRequestTopic) (parts []*sizedPartition) {
	wanted := make(map[string][]int32, len(asked))
	for _, t := range asked {
		wanted[t.Topic] = append(wanted[t.Topic], t.Partitions...)
	}
	s.catchUp(ctx)
	slots := s.server.gateway.Slots()
	for _, t := range s.topics(authorized).all() {
		indexes, named := wanted[t.Name.Name]
		if !named && asked != nil {
			continue
		}
		slices.Sort(indexes)
		for i := range t.Partitions {
			if _, listed := slices.BinarySearch(indexes, i); listed || asked == nil {
				if _, err := slots.Claim(slots.OfPartition(t.Name, i)); err == nil {
					parts = append(parts, &sizedPartition{topic: t, index: i})
				}
			}
		}
	}
	return parts
}

// volume is this gateway's share of what the bookies can hold, and have room for,
// counting each record once, so that sums over the brokers are the cluster's. -1 is unknown.
func (s *session) volume(ctx context.Context) (total, usable int64) {
	known := s.server.capacity.Load()
	if known == nil || time.Since(known.at) >= capacityKept {
		report, err := s.server.gateway.Repair().Survey(ctx)
		if err != nil {
			return -1, -1
		}
		known = &capacity{at: time.Now()}
		for _, b := range report.Bookies {
			if b.State == metadata.Serving {
				known.total, known.usable = known.total+b.Capacity, known.usable+max(b.Capacity-b.Bytes, 0)
			}
		}
		s.server.capacity.Store(known)
	}
	if known.total == 0 {
		return -1, -1
	}
	shares := int64(s.server.gateway.Quorum().Write * max(len(s.brokers()), 1))
	return known.total / shares, known.usable / shares
}
