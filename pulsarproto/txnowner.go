package pulsarproto

import (
	"errors"
	"sync"

	"sluice/gateway/auth"
	"sluice/gateway/txn"
	"sluice/internal/id"
)

// maxRememberedTxns bounds each set of a connection's. What one forgets costs a call to a coordinator.
const maxRememberedTxns = 1024

// ownTxns is what a connection knows of its principal's transactions.
type ownTxns struct {
	confirmed txnSet // as its own, by their coordinators. An owner never changes
	ended     txnSet // see endTxn
}

type txnSet struct {
	mu  sync.Mutex
	ids map[id.Txn]struct{}
}

func (s *txnSet) has(of id.Txn) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, ok := s.ids[of]
	return ok
}

func (s *txnSet) add(of id.Txn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, ok := s.ids[of]; !ok && (s.ids == nil || len(s.ids) >= maxRememberedTxns) {
		s.ids = map[id.Txn]struct{}{}
	}
	s.ids[of] = struct{}{}
}

func (s *session) caller() txn.Caller { return txn.CallerOf(s.server.auth, s.principal.Load()) }

// mayUse reports whether the client is known to have the right to a transaction. That
// a partition or a subscription takes part in it shows only that somebody has.
func (s *session) mayUse(of id.Txn) bool {
	return !s.server.auth.Enforced() || s.own.confirmed.has(of) || s.caller().Unrestricted()
}

// judged takes a coordinator's answer to a caller. As in Pulsar, another's
// transaction is one that does not exist.
func (s *session) judged(by txn.Caller, of id.Txn, err error) error {
	switch {
	case errors.Is(err, txn.ErrNotOwner):
		_ = s.authorize(auth.Write, auth.TransactionalID(txn.LaneTopic().Namespace, of.String())) // for the audit log
		return txn.ErrNotFound
	case err == nil && !by.Unrestricted():
		s.own.confirmed.add(of)
	}
	return err
}
