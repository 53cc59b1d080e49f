package wire

// CoordinatorConnect asks for a transaction coordinator.
type CoordinatorConnect struct {
	RequestID uint64
	TcID      uint64
}

// Type implements Command.
func (*CoordinatorConnect) Type() Type { return TypeCoordinatorConnect }

func (m *CoordinatorConnect) fields(c *coder) {
	number(c, 1, required, &m.RequestID)
	number(c, 2, required, &m.TcID)
}

// CoordinatorConnectResponse answers CoordinatorConnect.
type CoordinatorConnectResponse struct {
	RequestID uint64
	Error     Optional[Code]
	Message   string
}

// Type implements Command.
func (*CoordinatorConnectResponse) Type() Type { return TypeCoordinatorConnectResponse }

func (m *CoordinatorConnectResponse) fields(c *coder) {
	number(c, 1, required, &m.RequestID)
	maybeNumber(c, 2, &m.Error)
	text(c, 3, optional, &m.Message)
}

// NewTxn begins a transaction.
type NewTxn struct {
	RequestID     uint64
	TxnTTLSeconds uint64 // in milliseconds, despite its name
	TcID          uint64
}

// Type implements Command.
func (*NewTxn) Type() Type { return TypeNewTxn }

func (m *NewTxn) fields(c *coder) {
	number(c, 1, required, &m.RequestID)
	number(c, 2, optional, &m.TxnTTLSeconds)
	number(c, 3, optional, &m.TcID)
}

// TxnHead is how each request about a transaction begins.
type TxnHead struct {
	RequestID      uint64
	TxnIDLeastBits int64
	TxnIDMostBits  int64 // the coordinator's number
}

func (m *TxnHead) fields(c *coder) {
	number(c, 1, required, &m.RequestID)
	number(c, 2, optional, &m.TxnIDLeastBits)
	number(c, 3, optional, &m.TxnIDMostBits)
}

// AddPartitionToTxn announces partitions that a transaction will write to.
type AddPartitionToTxn struct {
	TxnHead
	Partitions []string
}

// Type implements Command.
func (*AddPartitionToTxn) Type() Type { return TypeAddPartitionToTxn }

func (m *AddPartitionToTxn) fields(c *coder) {
	m.TxnHead.fields(c)
	texts(c, 4, &m.Partitions)
}

// Subscription names one on a partition.
type Subscription struct {
	Topic        string
	Subscription string
}

func (m *Subscription) fields(c *coder) {
	text(c, 1, required, &m.Topic)
	text(c, 2, required, &m.Subscription)
}

// AddSubscriptionToTxn announces subscriptions on which a transaction will acknowledge.
type AddSubscriptionToTxn struct {
	TxnHead
	Subscription []Subscription
}

// Type implements Command.
func (*AddSubscriptionToTxn) Type() Type { return TypeAddSubscriptionToTxn }

func (m *AddSubscriptionToTxn) fields(c *coder) {
	m.TxnHead.fields(c)
	list(c, 4, &m.Subscription)
}

// The values of EndTxn.TxnAction.
const (
	Commit = 0
	Abort  = 1
)

// EndTxn commits or aborts a transaction.
type EndTxn struct {
	TxnHead
	TxnAction Optional[int32]
}

// Type implements Command.
func (*EndTxn) Type() Type { return TypeEndTxn }

func (m *EndTxn) fields(c *coder) {
	m.TxnHead.fields(c)
	maybeNumber(c, 4, &m.TxnAction)
}

// EndTxnOn is as much as is read of a request to end a transaction in one partition or subscription.
type EndTxnOn struct {
	Kind Type
	TxnHead
}

// Type implements Command.
func (m *EndTxnOn) Type() Type { return m.Kind }

// TxnResponse answers the request of the same Kind: any of the six about a transaction.
type TxnResponse struct {
	Kind           Type
	RequestID      uint64
	TxnIDLeastBits int64
	TxnIDMostBits  int64
	Error          Optional[Code]
	Message        string
}

// Type implements Command.
func (m *TxnResponse) Type() Type { return m.Kind + 1 }

func (m *TxnResponse) fields(c *coder) {
	number(c, 1, required, &m.RequestID)
	number(c, 2, explicit, &m.TxnIDLeastBits)
	number(c, 3, explicit, &m.TxnIDMostBits)
	maybeNumber(c, 4, &m.Error)
	text(c, 5, optional, &m.Message)
}
