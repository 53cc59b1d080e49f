package metadata

import (
	"context"
	"errors"
	"fmt"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
)

const (
	// maintainInterval is also the least history that a lagging watch can count on.
	maintainInterval = time.Minute
	// Defragmenting stalls the member, so it must win at least this much.
	defragmentMinBytes = 32 << 20
)

// maintain keeps the member's file in proportion to its live records.
func (e *Embedded) maintain() {
	tick := time.NewTicker(maintainInterval)
	defer tick.Stop()
	for {
		before := e.server.KV().Rev()
		select {
		case <-e.ctx.Done():
			return
		case <-tick.C:
		}
		ctx, cancel := context.WithTimeout(e.ctx, maintainInterval)
		err := errors.Join(e.compact(ctx, before), e.defragment(defragmentMinBytes), e.clearSpaceAlarm(ctx))
		cancel()
		if err != nil && e.ctx.Err() == nil {
			e.log.Warn("etcd maintenance failed", "error", err)
		}
	}
}

// compact drops history before revision. The leader does it for all members.
func (e *Embedded) compact(ctx context.Context, revision int64) error {
	server := e.server
	if server.Leader() != server.MemberID() || revision <= server.KV().FirstRev() {
		return nil
	}
	_, err := server.Compact(ctx, &pb.CompactionRequest{Revision: revision, Physical: true})
	if err != nil && !errors.Is(err, mvcc.ErrCompacted) {
		return fmt.Errorf("compact: %w", err)
	}
	return nil
}

// defragment rewrites the file if half of it, and at least minBytes, is free.
func (e *Embedded) defragment(minBytes int64) error {
	file := e.server.Backend()
	if used := file.SizeInUse(); file.Size()-used < max(used, minBytes) {
		return nil
	}
	if err := e.server.Defragment(); err != nil {
		return fmt.Errorf("defragment: %w", err)
	}
	return nil
}

// clearSpaceAlarm lets writes in again once this member is back under its
// quota. etcd would refuse them until an operator said so.
func (e *Embedded) clearSpaceAlarm(ctx context.Context) error {
	server := e.server
	for _, alarm := range server.Alarms() {
		mine := alarm.Alarm == pb.AlarmType_NOSPACE && alarm.MemberID == uint64(server.MemberID())
		if !mine || server.Backend().Size() >= quotaBytes*9/10 {
			continue
		}
		request := &pb.AlarmRequest{Action: pb.AlarmRequest_DEACTIVATE, MemberID: alarm.MemberID, Alarm: alarm.Alarm}
		if _, err := server.Alarm(ctx, request); err != nil {
			return fmt.Errorf("clear the space alarm: %w", err)
		}
	}
	return nil
}
