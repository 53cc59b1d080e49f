package pulsarproto

import (
	"errors"
	"fmt"
	"strings"

	"sluice/gateway/auth"
	"sluice/gateway/catalog"
	"sluice/gateway/managedlog"
	"sluice/gateway/quota"
	"sluice/gateway/record"
	"sluice/gateway/schema"
	"sluice/gateway/subscription"
	"sluice/gateway/topic"
	"sluice/pulsarproto/wire"
)

// maxErrorText bounds a message, which may quote what a client sent.
const maxErrorText = 1 << 10

var errNoConsumer = refuse(wire.ConsumerNotFound, "this connection has no consumer with that id")

// refusal is an error whose code is already chosen.
type refusal struct {
	code wire.Code
	text string
}

func (r *refusal) Error() string { return r.text }

func refuse(code wire.Code, format string, args ...any) error {
	return &refusal{code: code, text: fmt.Sprintf(format, args...)}
}

func isAny(err error, kinds ...error) bool {
	for _, kind := range kinds {
		if errors.Is(err, kind) {
			return true
		}
	}
	return false
}

// errorCode maps the core's errors to Pulsar's. What it does not know may pass,
// and gets the code on which clients look the topic up and try again.
func errorCode(err error) wire.Code {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r.code
	}
	if code, refused := txnRefusal(err); refused {
		return code
	}
	switch {
	case isAny(err, auth.ErrUnauthenticated):
		return wire.AuthenticationError
	case isAny(err, auth.ErrDenied):
		return wire.AuthorizationError
	case isAny(err, subscription.ErrConflict):
		return wire.TransactionConflict
	case isAny(err, subscription.ErrNotAdmitted):
		return wire.InvalidTxnStatus
	case isAny(err, catalog.ErrNotFound, catalog.ErrNoNamespace, catalog.ErrNoTenant):
		return wire.TopicNotFound
	case isAny(err, catalog.ErrInvalidName):
		return wire.InvalidTopicName
	case isAny(err, managedlog.ErrTerminated):
		return wire.TopicTerminatedError
	case isAny(err, topic.ErrNameInUse, topic.ErrBusy):
		return wire.ProducerBusy
	case isAny(err, topic.ErrFenced):
		return wire.ProducerFenced
	case isAny(err, topic.ErrBacklogHold):
		return wire.ProducerBlockedQuotaExceededError
	case isAny(err, quota.ErrExceeded): // a seat may come free, so not a code on which clients give up
		return wire.TooManyRequests
	case isAny(err, topic.ErrBacklogRefuse, quota.ErrFull):
		return wire.ProducerBlockedQuotaExceededException
	case isAny(err, subscription.ErrNotFound):
		return wire.SubscriptionNotFound
	case isAny(err, subscription.ErrBusy, subscription.ErrTypeMismatch, subscription.ErrFull):
		return wire.ConsumerBusy
	case isAny(err, subscription.ErrHashRanges):
		return wire.ConsumerAssignError
	case isAny(err, schema.ErrIncompatible, schema.ErrInvalid, schema.ErrNotPermitted):
		return wire.IncompatibleSchema
	case isAny(err, record.ErrPulsarChecksum):
		return wire.ChecksumError
	case isAny(err, wire.ErrUnknown):
		return wire.UnsupportedVersionError
	case isBadFrame(err), isAny(err, catalog.ErrLimit, catalog.ErrQuota, catalog.ErrInvalidPartitions, schema.ErrLimit,
		subscription.ErrDurability, subscription.ErrLimit, subscription.ErrInvalid, managedlog.ErrWriteMode, managedlog.ErrTooLarge,
		record.ErrTooLarge, record.ErrCorrupt, record.ErrInvalid, record.ErrCodec, record.ErrTimestamp):
		return wire.NotAllowedError
	default:
		return wire.ServiceNotReady
	}
}

// explain counts an error in answer to a command, and returns what to send.
func (s *session) explain(to wire.Type, err error) (wire.Code, string) {
	code, text := errorCode(err), err.Error()
	text = strings.ToValidUTF8(text[:min(len(text), maxErrorText)], "?")
	command := "none"
	if to != 0 {
		command = to.String()
	}
	s.server.metrics.errors.WithLabelValues(command, code.String()).Inc()
	// The Go client gives up if it finds one of these anywhere in the text,
	// even in the name of the topic.
	for _, fatal := range [...]string{
		"TopicNotFound", "TopicTerminated", "ProducerFenced", "SubscriptionNotFound", "AuthorizationError",
		"ConsumerBusy", "InvalidTopicName", "IncompatibleSchema", "ConsumerAssignError", "NotAllowedError",
	} {
		if strings.Contains(text, fatal) {
			text = strings.ReplaceAll(text, fatal, strings.ToLower(fatal))
		}
	}
	return code, text
}

// fail answers a request with Error.
func (s *session) fail(to wire.Type, request uint64, err error) {
	code, text := s.explain(to, err)
	s.out.put(&wire.Error{RequestID: request, Error: code, Message: text})
}

// answer answers a request with Success or Error.
func (s *session) answer(to wire.Type, request uint64, err error) {
	if err != nil {
		s.fail(to, request, err)
		return
	}
	s.out.put(&wire.Success{RequestID: request})
}
