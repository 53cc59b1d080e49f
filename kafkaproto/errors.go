package kafkaproto

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"sluice/gateway/auth"
	"sluice/gateway/catalog"
	"sluice/gateway/managedlog"
	"sluice/gateway/quota"
	"sluice/gateway/record"
	"sluice/gateway/slot"
	"sluice/gateway/topic"
)

// maxMessageBytes bounds an error's message, which may quote what a client sent.
const maxMessageBytes = 1024

// errorCode is the one place where the core's errors become Kafka's.
func errorCode(err error) int16 {
	if err == nil {
		return 0
	}
	if coded, ok := errors.AsType[*kerr.Error](err); ok {
		return coded.Code
	}
	is := func(target error) bool { return errors.Is(err, target) }
	code := kerr.UnknownServerError
	switch {
	// First, whatever caused it: clients take most other codes for "not stored".
	case is(managedlog.ErrOutcomeUnknown):
		code = kerr.RequestTimedOut
	case is(slot.ErrNotOwner), is(managedlog.ErrClosed):
		code = kerr.NotLeaderForPartition
	case is(managedlog.ErrNotEnoughBookies), is(managedlog.ErrBusy), is(topic.ErrBacklogHold):
		code = kerr.NotEnoughReplicas
	case is(managedlog.ErrOutOfRange):
		code = kerr.OffsetOutOfRange
	case is(managedlog.ErrOutOfOrder):
		code = kerr.OutOfOrderSequenceNumber
	case is(managedlog.ErrTxnOpen):
		code = kerr.InvalidTxnState
	case is(managedlog.ErrStaleProducerEpoch), is(managedlog.ErrTxnNotOpen):
		code = kerr.InvalidProducerEpoch
	case is(managedlog.ErrWriteMode), is(catalog.ErrLimit), is(catalog.ErrQuota), is(quota.ErrFull), is(topic.ErrBacklogRefuse):
		code = kerr.PolicyViolation
	case is(managedlog.ErrTooLarge), is(record.ErrTooLarge):
		code = kerr.MessageTooLarge
	case is(record.ErrCorrupt):
		code = kerr.CorruptMessage
	case is(record.ErrInvalid):
		code = kerr.InvalidRecord
	case is(record.ErrCodec):
		code = kerr.UnsupportedCompressionType
	case is(record.ErrTimestamp):
		code = kerr.InvalidTimestamp
	case is(catalog.ErrNotFound), is(catalog.ErrNoNamespace):
		code = kerr.UnknownTopicOrPartition
	case is(catalog.ErrExists):
		code = kerr.TopicAlreadyExists
	case is(catalog.ErrInvalidName):
		code = kerr.InvalidTopicException
	case is(catalog.ErrInvalidPartitions):
		code = kerr.InvalidPartitions
	case is(catalog.ErrInvalidPolicy):
		code = kerr.InvalidConfig
	case is(auth.ErrInvalid):
		code = kerr.InvalidRequest
	case is(auth.ErrDenied):
		code = kerr.ClusterAuthorizationFailed
	case is(context.DeadlineExceeded), is(context.Canceled):
		code = kerr.RequestTimedOut
	}
	return code.Code
}

// errorMessage is the text that goes beside errorCode, where a reply has room.
func errorMessage(err error) *string {
	if err == nil {
		return nil
	}
	message := err.Error()
	return new(strings.ToValidUTF8(message[:min(len(message), maxMessageBytes)], "?"))
}

// codedError is a refusal that is Kafka's own, with our words for it.
type codedError struct {
	code    *kerr.Error
	message string
}

func (e *codedError) Error() string { return e.message }
func (e *codedError) Unwrap() error { return e.code }

func refuse(code *kerr.Error, format string, args ...any) error {
	return &codedError{code: code, message: fmt.Sprintf(format, args...)}
}

// orElse gives code to a failure that has none of its own, such as a timeout or
// an unreachable etcd. Each API has its own codes that clients know to retry:
// Java's consumer throws on a Fetch that says REQUEST_TIMED_OUT.
func orElse(code *kerr.Error, err error) error {
	if errors.Is(err, managedlog.ErrOutcomeUnknown) {
		return err
	}
	if c := errorCode(err); c == kerr.UnknownServerError.Code || c == kerr.RequestTimedOut.Code {
		return refuse(code, "%v", err)
	}
	return err
}
