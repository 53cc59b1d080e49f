package wire

import (
	"fmt"
	"reflect"
)

// Type says which command a frame holds.
type Type int32

// The commands. The response to each of the six from TypeNewTxn has the next number.
const (
	TypeConnect                     Type = 2
	TypeConnected                   Type = 3
	TypeSubscribe                   Type = 4
	TypeProducer                    Type = 5
	TypeSend                        Type = 6
	TypeSendReceipt                 Type = 7
	TypeSendError                   Type = 8
	TypeMessage                     Type = 9
	TypeAck                         Type = 10
	TypeFlow                        Type = 11
	TypeUnsubscribe                 Type = 12
	TypeSuccess                     Type = 13
	TypeError                       Type = 14
	TypeCloseProducer               Type = 15
	TypeCloseConsumer               Type = 16
	TypeProducerSuccess             Type = 17
	TypePing                        Type = 18
	TypePong                        Type = 19
	TypeRedeliver                   Type = 20
	TypePartitionedMetadata         Type = 21
	TypePartitionedMetadataResponse Type = 22
	TypeLookup                      Type = 23
	TypeLookupResponse              Type = 24
	TypeConsumerStats               Type = 25
	TypeConsumerStatsResponse       Type = 26
	TypeReachedEndOfTopic           Type = 27
	TypeSeek                        Type = 28
	TypeGetLastMessageID            Type = 29
	TypeGetLastMessageIDResponse    Type = 30
	TypeActiveConsumerChange        Type = 31
	TypeGetTopics                   Type = 32
	TypeGetTopicsResponse           Type = 33
	TypeGetSchema                   Type = 34
	TypeGetSchemaResponse           Type = 35
	TypeAuthChallenge               Type = 36
	TypeAuthResponse                Type = 37
	TypeAckResponse                 Type = 38
	TypeGetOrCreateSchema           Type = 39
	TypeGetOrCreateSchemaResponse   Type = 40
	TypeNewTxn                      Type = 50
	TypeAddPartitionToTxn           Type = 52
	TypeAddSubscriptionToTxn        Type = 54
	TypeEndTxn                      Type = 56
	TypeEndTxnOnPartition           Type = 58
	TypeEndTxnOnSubscription        Type = 60
	TypeCoordinatorConnect          Type = 62
	TypeCoordinatorConnectResponse  Type = 63
	TypeWatchTopics                 Type = 64
	TypeWatchTopicsSuccess          Type = 65
	TypeWatchTopicsUpdate           Type = 66
	TypeWatchTopicsClose            Type = 67

	// MaxType is the highest of them.
	MaxType = TypeWatchTopicsClose
)

// New returns a zero command of a type, or nil if the type is unknown.
func New(t Type) Command {
	switch t {
	case TypeConnect:
		return new(Connect)
	case TypeConnected:
		return new(Connected)
	case TypeSubscribe:
		return new(Subscribe)
	case TypeProducer:
		return new(Producer)
	case TypeSend:
		return new(Send)
	case TypeSendReceipt:
		return new(SendReceipt)
	case TypeSendError:
		return new(SendError)
	case TypeMessage:
		return new(Message)
	case TypeAck:
		return new(Ack)
	case TypeFlow:
		return new(Flow)
	case TypeUnsubscribe:
		return new(Unsubscribe)
	case TypeSuccess:
		return new(Success)
	case TypeError:
		return new(Error)
	case TypeCloseProducer:
		return new(CloseProducer)
	case TypeCloseConsumer:
		return new(CloseConsumer)
	case TypeProducerSuccess:
		return new(ProducerSuccess)
	case TypePing:
		return new(Ping)
	case TypePong:
		return new(Pong)
	case TypeRedeliver:
		return new(Redeliver)
	case TypePartitionedMetadata:
		return new(PartitionedMetadata)
	case TypePartitionedMetadataResponse:
		return new(PartitionedMetadataResponse)
	case TypeLookup:
		return new(Lookup)
	case TypeLookupResponse:
		return new(LookupResponse)
	case TypeConsumerStats:
		return new(ConsumerStats)
	case TypeConsumerStatsResponse:
		return new(ConsumerStatsResponse)
	case TypeReachedEndOfTopic:
		return new(ReachedEndOfTopic)
	case TypeSeek:
		return new(Seek)
	case TypeGetLastMessageID:
		return new(GetLastMessageID)
	case TypeGetLastMessageIDResponse:
		return new(GetLastMessageIDResponse)
	case TypeActiveConsumerChange:
		return new(ActiveConsumerChange)
	case TypeGetTopics:
		return new(GetTopics)
	case TypeGetTopicsResponse:
		return new(GetTopicsResponse)
	case TypeGetSchema:
		return new(GetSchema)
	case TypeGetSchemaResponse:
		return new(GetSchemaResponse)
	case TypeAuthChallenge:
		return new(AuthChallenge)
	case TypeAuthResponse:
		return new(AuthResponse)
	case TypeAckResponse:
		return new(AckResponse)
	case TypeGetOrCreateSchema:
		return new(GetOrCreateSchema)
	case TypeGetOrCreateSchemaResponse:
		return new(GetOrCreateSchemaResponse)
	case TypeCoordinatorConnect:
		return new(CoordinatorConnect)
	case TypeCoordinatorConnectResponse:
		return new(CoordinatorConnectResponse)
	case TypeWatchTopics:
		return new(WatchTopics)
	case TypeWatchTopicsSuccess:
		return new(WatchTopicsSuccess)
	case TypeWatchTopicsUpdate:
		return new(WatchTopicsUpdate)
	case TypeWatchTopicsClose:
		return new(WatchTopicsClose)
	case TypeNewTxn:
		return new(NewTxn)
	case TypeAddPartitionToTxn:
		return new(AddPartitionToTxn)
	case TypeAddSubscriptionToTxn:
		return new(AddSubscriptionToTxn)
	case TypeEndTxn:
		return new(EndTxn)
	case TypeEndTxnOnPartition, TypeEndTxnOnSubscription:
		return &EndTxnOn{Kind: t}
	case TypeNewTxn + 1, TypeAddPartitionToTxn + 1, TypeAddSubscriptionToTxn + 1, TypeEndTxn + 1, TypeEndTxnOnPartition + 1, TypeEndTxnOnSubscription + 1:
		return &TxnResponse{Kind: t - 1}
	}
	return nil
}

// String is the name of the command's struct.
func (t Type) String() string {
	if cmd := New(t); cmd != nil {
		return reflect.TypeOf(cmd).Elem().Name()
	}
	return fmt.Sprintf("Type(%d)", int32(t))
}

// FromClient reports whether a client may send the command.
func (t Type) FromClient() bool {
	switch t {
	case TypeConnect, TypeAuthResponse, TypePing, TypePong, TypeLookup, TypePartitionedMetadata,
		TypeGetTopics, TypeWatchTopics, TypeWatchTopicsClose,
		TypeProducer, TypeSend, TypeCloseProducer,
		TypeSubscribe, TypeFlow, TypeAck, TypeRedeliver, TypeSeek, TypeGetLastMessageID,
		TypeConsumerStats, TypeUnsubscribe, TypeCloseConsumer,
		TypeGetSchema, TypeGetOrCreateSchema,
		TypeCoordinatorConnect, TypeNewTxn, TypeAddPartitionToTxn, TypeAddSubscriptionToTxn,
		TypeEndTxn, TypeEndTxnOnPartition, TypeEndTxnOnSubscription:
		return true
	default:
		return false
	}
}
