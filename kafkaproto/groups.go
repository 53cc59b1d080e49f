package kafkaproto

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"sluice/gateway/catalog"
	"sluice/gateway/managedlog"
	"sluice/gateway/offsets"
	"sluice/gateway/slot"
	"sluice/gateway/table"
	"sluice/kafkaproto/group"
)

// parallelGroups is how many groups of one request are served at once, so that
// their checks of the slots' epochs share batches.
const parallelGroups = 64

// groups is the server's group coordinator.
type groups struct {
	*group.Coordinator
	initialDelay time.Duration
	loners       loners
}

func newGroups(cfg Config) *groups {
	return &groups{Coordinator: group.NewCoordinator(cfg.Gateway, cfg.Peers, cfg.Logger, cfg.OffsetsRetention), initialDelay: cfg.InitialRebalanceDelay}
}

func (g *groups) close() { g.Close() }

// groupNamed scopes a group's name to the connection's namespace.
func (s *session) groupNamed(name string) offsets.Group {
	return offsets.Group{Namespace: s.namespace, Name: name}
}

func memberOf(memberID string, instanceID *string) group.Identity {
	who := group.Identity{MemberID: memberID}
	if instanceID != nil {
		who.InstanceID = *instanceID
	}
	return who
}

func instanceOf(who group.Identity) *string {
	if who.InstanceID == "" {
		return nil
	}
	return &who.InstanceID
}

// groupErrorCode is the wire code for an error of the coordinator.
func groupErrorCode(err error) int16 {
	if err == nil || isDenial(err) {
		return errorCode(err)
	}
	for _, known := range []struct {
		err  error
		code *kerr.Error
	}{
		{group.ErrRebalancing, kerr.RebalanceInProgress},
		{group.ErrMemberIDRequired, kerr.MemberIDRequired},
		{group.ErrUnknownMember, kerr.UnknownMemberID},
		{group.ErrIllegalGeneration, kerr.IllegalGeneration},
		{group.ErrFenced, kerr.FencedInstanceID},
		{group.ErrInvalidHeartbeat, kerr.InvalidRequest},
		{group.ErrFencedEpoch, kerr.FencedMemberEpoch},
		{group.ErrStaleEpoch, kerr.StaleMemberEpoch},
		{group.ErrUnreleasedInstance, kerr.UnreleasedInstanceID},
		{group.ErrUnsupportedAssignor, kerr.UnsupportedAssignor},
		{group.ErrInvalidRegex, kerr.InvalidRegularExpression},
		{group.ErrOldCommitVersion, kerr.UnsupportedVersion},
		{group.ErrInvalidName, kerr.InvalidGroupID},
		{group.ErrInvalidSessionTimeout, kerr.InvalidSessionTimeout},
		{group.ErrInconsistentProtocol, kerr.InconsistentGroupProtocol},
		{group.ErrNotFound, kerr.GroupIDNotFound},
		{group.ErrNotEmpty, kerr.NonEmptyGroup},
		{group.ErrSubscribed, kerr.GroupSubscribedToTopic},
		{group.ErrGroupFull, kerr.GroupMaxSizeReached},
		{group.ErrTooLarge, kerr.MessageTooLarge},
		{offsets.ErrMetadataTooLarge, kerr.OffsetMetadataTooLarge},
		{table.ErrTooLarge, kerr.InvalidCommitOffsetSize},
		{kerr.UnknownTopicOrPartition, kerr.UnknownTopicOrPartition},
		{group.ErrNotCoordinator, kerr.NotCoordinator},
		{slot.ErrNotOwner, kerr.NotCoordinator},
		{managedlog.ErrClosed, kerr.NotCoordinator},
	} {
		if errors.Is(err, known.err) {
			return known.code.Code
		}
	}
	// The rest is trouble with storage or room, and writes of unknown outcome.
	// Every client retries this code, and every group request is safe to repeat.
	return kerr.CoordinatorNotAvailable.Code
}

// withPartition looks up a topic that must have a partition.
func (f *finder) withPartition(ctx context.Context, name string, index int32) (*catalog.Topic, error) {
	if err := f.authorize(name); err != nil {
		return nil, err
	}
	return f.find(ctx, kerr.UnknownTopicOrPartition, func() *catalog.Topic {
		if t := f.get(name); t != nil && index >= 0 && index < t.Partitions {
			return t
		}
		return nil
	})
}

// distinctGroups drops repeats, each of which would cost a few bytes in the
// request and a whole group in the reply.
func distinctGroups(names []string) []string {
	seen := map[string]bool{}
	var distinct []string
	for _, name := range names {
		if !seen[name] {
			seen[name] = true
			distinct = append(distinct, name)
		}
	}
	return distinct
}

// forEachGroup calls serve for each index below count.
func forEachGroup(count int, serve func(i int)) {
	indexes := make([]int, count)
	for i := range indexes {
		indexes[i] = i
	}
	parallel(indexes, parallelGroups, serve)
}
