package wire

// Producer makes a producer.
type Producer struct {
	Topic                    string
	ProducerID               uint64
	RequestID                uint64
	ProducerName             string
	Metadata                 []KeyValue
	Schema                   Optional[Schema]
	Epoch                    uint64 // rises each time that the client reconnects it
	UserProvidedProducerName bool
	ProducerAccessMode       int32
	TopicEpoch               Optional[uint64]
	InitialSubscriptionName  string
}

// Type implements Command.
func (*Producer) Type() Type { return TypeProducer }

func (m *Producer) fields(c *coder) {
	text(c, 1, required, &m.Topic)
	number(c, 2, required, &m.ProducerID)
	number(c, 3, required, &m.RequestID)
	text(c, 4, optional, &m.ProducerName)
	list(c, 6, &m.Metadata)
	maybeNested(c, 7, &m.Schema)
	number(c, 8, optional, &m.Epoch)
	flag(c, 9, optional, &m.UserProvidedProducerName, true)
	number(c, 10, optional, &m.ProducerAccessMode)
	maybeNumber(c, 11, &m.TopicEpoch)
	text(c, 13, optional, &m.InitialSubscriptionName)
}

// ProducerSuccess answers Producer: twice, if the producer has to wait its turn.
type ProducerSuccess struct {
	RequestID      uint64
	ProducerName   string
	LastSequenceID int64
	SchemaVersion  string
	TopicEpoch     Optional[uint64]
	ProducerReady  bool
}

// Type implements Command.
func (*ProducerSuccess) Type() Type { return TypeProducerSuccess }

func (m *ProducerSuccess) fields(c *coder) {
	number(c, 1, required, &m.RequestID)
	text(c, 2, required, &m.ProducerName)
	numberOr(c, 3, explicit, &m.LastSequenceID, -1)
	text(c, 4, explicit, &m.SchemaVersion)
	maybeNumber(c, 5, &m.TopicEpoch)
	flag(c, 6, explicit, &m.ProducerReady, true)
}

// Send publishes the frame's payload.
type Send struct {
	ProducerID        uint64
	SequenceID        uint64
	NumMessages       Optional[int32]
	TxnIDLeastBits    int64
	TxnIDMostBits     int64
	HighestSequenceID uint64
	Marker            bool
}

// Type implements Command.
func (*Send) Type() Type { return TypeSend }

func (m *Send) fields(c *coder) {
	number(c, 1, required, &m.ProducerID)
	number(c, 2, required, &m.SequenceID)
	maybeNumber(c, 3, &m.NumMessages)
	number(c, 4, optional, &m.TxnIDLeastBits)
	number(c, 5, optional, &m.TxnIDMostBits)
	number(c, 6, optional, &m.HighestSequenceID)
	flag(c, 8, optional, &m.Marker, false)
}

// SendReceipt says that a Send is stored.
type SendReceipt struct {
	ProducerID        uint64
	SequenceID        uint64
	MessageID         MessageID
	HighestSequenceID uint64
}

// Type implements Command.
func (*SendReceipt) Type() Type { return TypeSendReceipt }

func (m *SendReceipt) fields(c *coder) {
	number(c, 1, required, &m.ProducerID)
	number(c, 2, required, &m.SequenceID)
	nested(c, 3, explicit, &m.MessageID)
	number(c, 4, explicit, &m.HighestSequenceID)
}

// SendError refuses a Send.
type SendError struct {
	ProducerID uint64
	SequenceID uint64
	Error      Code
	Message    string
}

// Type implements Command.
func (*SendError) Type() Type { return TypeSendError }

func (m *SendError) fields(c *coder) {
	number(c, 1, required, &m.ProducerID)
	number(c, 2, required, &m.SequenceID)
	number(c, 3, required, &m.Error)
	text(c, 4, required, &m.Message)
}

// CloseProducer ends a producer. From the server, it asks the client to connect it again.
type CloseProducer struct {
	ProducerID                  uint64
	RequestID                   uint64
	AssignedBrokerServiceURL    string
	AssignedBrokerServiceURLTLS string
}

// Type implements Command.
func (*CloseProducer) Type() Type { return TypeCloseProducer }

func (m *CloseProducer) fields(c *coder) {
	number(c, 1, required, &m.ProducerID)
	number(c, 2, required, &m.RequestID)
	text(c, 3, optional, &m.AssignedBrokerServiceURL)
	text(c, 4, optional, &m.AssignedBrokerServiceURLTLS)
}
