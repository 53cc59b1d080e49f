package wire

import "fmt"

// Code is why the server refused something.
type Code int32

// The codes that Sluice sends.
const (
	UnknownError                          Code = 0
	MetadataError                         Code = 1
	PersistenceError                      Code = 2
	AuthenticationError                   Code = 3
	AuthorizationError                    Code = 4
	ConsumerBusy                          Code = 5
	ServiceNotReady                       Code = 6
	ProducerBlockedQuotaExceededError     Code = 7
	ProducerBlockedQuotaExceededException Code = 8
	ChecksumError                         Code = 9
	UnsupportedVersionError               Code = 10
	TopicNotFound                         Code = 11
	SubscriptionNotFound                  Code = 12
	ConsumerNotFound                      Code = 13
	TooManyRequests                       Code = 14
	TopicTerminatedError                  Code = 15
	ProducerBusy                          Code = 16
	InvalidTopicName                      Code = 17
	IncompatibleSchema                    Code = 18
	ConsumerAssignError                   Code = 19
	TransactionCoordinatorNotFound        Code = 20
	InvalidTxnStatus                      Code = 21
	NotAllowedError                       Code = 22
	TransactionConflict                   Code = 23
	TransactionNotFound                   Code = 24
	ProducerFenced                        Code = 25
)

// String is Pulsar's name for the code.
func (c Code) String() string {
	switch c {
	case UnknownError:
		return "UnknownError"
	case MetadataError:
		return "MetadataError"
	case PersistenceError:
		return "PersistenceError"
	case AuthenticationError:
		return "AuthenticationError"
	case AuthorizationError:
		return "AuthorizationError"
	case ConsumerBusy:
		return "ConsumerBusy"
	case ServiceNotReady:
		return "ServiceNotReady"
	case ProducerBlockedQuotaExceededError:
		return "ProducerBlockedQuotaExceededError"
	case ProducerBlockedQuotaExceededException:
		return "ProducerBlockedQuotaExceededException"
	case ChecksumError:
		return "ChecksumError"
	case UnsupportedVersionError:
		return "UnsupportedVersionError"
	case TopicNotFound:
		return "TopicNotFound"
	case SubscriptionNotFound:
		return "SubscriptionNotFound"
	case ConsumerNotFound:
		return "ConsumerNotFound"
	case TooManyRequests:
		return "TooManyRequests"
	case TopicTerminatedError:
		return "TopicTerminatedError"
	case ProducerBusy:
		return "ProducerBusy"
	case InvalidTopicName:
		return "InvalidTopicName"
	case IncompatibleSchema:
		return "IncompatibleSchema"
	case ConsumerAssignError:
		return "ConsumerAssignError"
	case NotAllowedError:
		return "NotAllowedError"
	case TransactionCoordinatorNotFound:
		return "TransactionCoordinatorNotFound"
	case InvalidTxnStatus:
		return "InvalidTxnStatus"
	case TransactionConflict:
		return "TransactionConflict"
	case TransactionNotFound:
		return "TransactionNotFound"
	case ProducerFenced:
		return "ProducerFenced"
	}
	return fmt.Sprintf("Code(%d)", int32(c))
}

// ValidationError is why a client could not read a message that it acknowledges.
type ValidationError int32

// String is Pulsar's name for the error.
func (e ValidationError) String() string {
	names := [...]string{"UncompressedSizeCorruption", "DecompressionError", "ChecksumMismatch", "BatchDeSerializeError", "DecryptionError"}
	if e < 0 || int(e) >= len(names) {
		return "Unknown"
	}
	return names[e]
}
