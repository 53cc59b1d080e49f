package group

import "errors"

// The refusals of the group protocol. Most have a Kafka error code of their own.
var (
	ErrInvalidName           = errors.New("a group's name must have from 1 to 32767 bytes")
	ErrInvalidSessionTimeout = errors.New("a session timeout must be from 6 seconds to 30 minutes")
	ErrInconsistentProtocol  = errors.New("the member has no protocol in common with the group")

	ErrInvalidHeartbeat    = errors.New("the heartbeat is invalid")
	ErrFencedEpoch         = errors.New("the member must give up its partitions and join again, since its epoch is wrong")
	ErrStaleEpoch          = errors.New("the epoch is not the member's")
	ErrUnreleasedInstance  = errors.New("the instance id is in use by a member that has not left")
	ErrUnsupportedAssignor = errors.New("the assignor must be uniform or range")
	ErrInvalidRegex        = errors.New("the regular expression is invalid")
	ErrOldCommitVersion    = errors.New("a member of the consumer protocol must use version 9 of OffsetCommit")
	ErrMemberIDRequired    = errors.New("join again with the member id given")
	ErrUnknownMember       = errors.New("the group has no such member")
	ErrFenced              = errors.New("another member has taken over the instance id")
	ErrIllegalGeneration   = errors.New("the generation is not the group's")
	ErrRebalancing         = errors.New("the group is rebalancing")
	ErrNotFound            = errors.New("no such group")
	ErrNotEmpty            = errors.New("the group has members")
	ErrSubscribed          = errors.New("the group is subscribed to the topic")
	ErrGroupFull           = errors.New("the group has reached its limit of members or of their metadata")
	ErrTooLarge            = errors.New("a member's metadata, or a group's assignment, is too large")
	ErrNoRoom              = errors.New("the coordinator has reached its limit of groups or of their memory, or the tenant its share of that")
	ErrNotCoordinator      = errors.New("this gateway does not coordinate the group")
)

var errDeleting = errors.New("the group is being deleted")

// wrongTypeError is the ErrNotFound of a request for one kind of group that finds another.
type wrongTypeError struct{ is, wanted Type }

func (e wrongTypeError) Error() string {
	return "it is a " + string(e.is) + " group, not a " + string(e.wanted) + " group"
}

func (wrongTypeError) Unwrap() error { return ErrNotFound }

// as returns the group's machine if it is an M, which is of type wanted.
func as[M machine](g *group, wanted Type) (M, error) {
	m, ok := g.machine.(M)
	if !ok {
		return m, wrongTypeError{g.summary().Type, wanted}
	}
	return m, nil
}
