package pulsarproto

import (
	"encoding/binary"
	"errors"
	"time"

	"sluice/gateway/managedlog"
	"sluice/gateway/record"
	"sluice/internal/budget"
	"sluice/internal/id"
	"sluice/pulsarproto/wire"
)

const (
	// sendBytes is what a send costs beside its payload, which bounds how many may wait.
	sendBytes = 512
	// checksumMagic opens a payload that has a checksum.
	checksumMagic = 0x0e01
)

var (
	errNoMemory    = errors.New("too many sends are waiting for storage")
	errUnconfirmed = errors.New("a send was not confirmed in time")
)

// send is a Send that has not been answered.
type send struct {
	producer          *producer
	sequence, highest uint64
	began             time.Time
	memory            budget.Reservation

	// Guarded by the producer's mutex.
	next     *send
	settled  bool
	appended managedlog.Appended
	err      error
}

// send serves Send. One for a producer that is not ready is dropped: it was on
// its way when the producer was closed, and the client will send it again.
func (s *session) send(cmd *wire.Send) error {
	p := find(s, s.producers, cmd.ProducerID)
	if p == nil || !p.accepting() {
		return nil
	}
	if err := p.admitSend(); err != nil {
		p.stop(err)
		return nil
	}
	size := s.unread
	payload, err := s.in.Peek(min(size, readBufferBytes))
	if err != nil {
		return err
	}
	w := &send{
		producer: p, sequence: cmd.SequenceID, highest: cmd.HighestSequenceID,
		memory: budget.Reservation{Budget: s.server.sendMemory},
	}
	if s.reserve(&w.memory, sendBytes+size, s.server.timeouts.patience) != nil {
		w.memory.Release()
		p.stop(errNoMemory)
		return nil
	}
	if size > readBufferBytes {
		large, err := s.readLarge(size, w.memory.Budget)
		if err != nil {
			w.memory.Release()
			return err
		}
		defer large.Release()
		payload, s.unread = large.B, 0
	}
	w.began = time.Now()
	if !p.enqueue(w) {
		w.memory.Release()
	} else if err := w.append(cmd, payload); err != nil {
		w.settle(managedlog.Appended{}, err)
	}
	return nil
}

// append checks a payload and gives it to the log. After an error, no outcome is awaited.
func (w *send) append(cmd *wire.Send, payload []byte) error {
	switch {
	case cmd.Marker:
		return refuse(wire.NotAllowedError, "a client may not send a marker")
	case len(payload) < 2 || binary.BigEndian.Uint16(payload) != checksumMagic:
		payload = record.SealPulsar(nil, payload)
	}
	p := w.producer
	topic := p.place.Topic()
	policy := &topic.Policy
	limits := record.Limits{MaxBytes: min(policy.MaxMessageBytes, p.session.server.maxMessageBytes)}
	batch, err := record.ParsePulsar(payload, limits, policy.Deduplicate)
	p.charge(len(payload), batch.Count)
	of := txnOf(cmd.TxnIDLeastBits, cmd.TxnIDMostBits)
	switch {
	case err != nil:
		return err
	case batch.Txn != id.Txn{} && batch.Txn != of:
		return refuse(wire.NotAllowedError, "the command and its message name different transactions")
	case of != id.Txn{} && topic.Name.Volatile:
		return errVolatileTxn
	case cmd.NumMessages.Set && cmd.NumMessages.Value != batch.Count:
		return refuse(wire.NotAllowedError, "the command counts %d messages and its batch has %d", cmd.NumMessages.Value, batch.Count)
	}
	if policy.Schemas.Validate || policy.Schemas.Prefix {
		if batch, err = p.applySchema(topic, batch); err != nil {
			return err
		}
	}
	batch.Txn = of
	return w.store(batch)
}

func (p *producer) accepting() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.stage == ready
}

// enqueue gives a send its turn to be answered, if the producer still takes sends.
func (p *producer) enqueue(w *send) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stage != ready {
		return false
	}
	if p.first == nil {
		p.first = w
	} else {
		p.last.next = w
	}
	p.last = w
	switch timeout := p.session.server.timeouts.confirm; {
	case p.overdue == nil:
		p.overdue = time.AfterFunc(timeout, p.checkOverdue)
	case !p.timing:
		p.overdue.Reset(timeout)
	}
	p.timing = true
	return true
}

// checkOverdue gives up on a producer whose oldest send has waited too long.
func (p *producer) checkOverdue() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.timing = p.first != nil && p.stage < ending; !p.timing {
		return
	}
	if left := p.session.server.timeouts.confirm - time.Since(p.first.began); left > 0 {
		p.overdue.Reset(left)
		return
	}
	p.drain(errUnconfirmed)
	p.end()
}

// settle records a send's outcome, and answers every send whose turn has come.
func (w *send) settle(appended managedlog.Appended, err error) {
	w.memory.Release()
	p := w.producer
	p.mu.Lock()
	defer p.mu.Unlock()
	w.settled, w.appended, w.err = true, appended, err
	if err != nil && !p.survives(err) {
		p.drain(err)
	}
	for p.first != nil && p.first.settled {
		w := p.first
		if p.first = w.next; p.stage < ending {
			p.answer(w)
		}
	}
	if p.first == nil {
		if p.last = nil; p.stage == draining {
			p.end()
		}
	}
}

// survives reports whether a producer may store more behind a send that failed.
func (p *producer) survives(err error) bool {
	switch errorCode(err) {
	case wire.ChecksumError:
		// The client will send it again, and behind a later one it would pass for a duplicate.
		return !p.place.Topic().Policy.Deduplicate
	case wire.NotAllowedError:
		return !p.session.client.isGo() && !isAny(err, managedlog.ErrWriteMode, managedlog.ErrTooLarge)
	default:
		return false
	}
}

// answer tells the client of one send's outcome.
func (p *producer) answer(w *send) {
	s := p.session
	if w.err == nil {
		p.receipt = wire.SendReceipt{ProducerID: p.id, SequenceID: w.sequence, HighestSequenceID: w.highest, MessageID: p.place.messageID(w.appended.Base)}
		if w.appended.Duplicate {
			p.receipt.MessageID = p.place.noMessage()
		}
		s.out.put(&p.receipt)
		s.server.metrics.sendSeconds.Observe(time.Since(w.began).Seconds())
		return
	}

	// Clients act on only three codes, each in its own way.
	code, text := s.explain(wire.TypeSend, w.err)
	refusal := &wire.SendError{ProducerID: p.id, SequenceID: w.sequence, Error: code, Message: text}
	switch {
	case code == wire.ChecksumError:
		s.out.put(refusal)
	case code != wire.NotAllowedError && code != wire.TopicTerminatedError:
		// Not the message's fault, and it may be stored. The close has it sent again.
		p.end()
	case p.owe(w.err):
		p.end()
	case s.client.isGo():
		// On either code Go stops listening to the producer, for good. Closed
		// first, it logs the error, reconnects, and fails the send at its timeout.
		p.farewell = refusal
		p.end()
	case code == wire.NotAllowedError && s.client.isCPP():
		// On any other code C++ drops the connection and sends the message again.
		refusal.Error = wire.ChecksumError
		s.out.put(refusal)
	default:
		// Java knows a batch by its highest sequence id.
		refusal.SequenceID = uint64(max(int64(w.sequence), int64(w.highest)))
		s.out.put(refusal)
	}
}
