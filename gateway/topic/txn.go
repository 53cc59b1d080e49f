package topic

import (
	"sluice/gateway/record"
	"sluice/internal/id"
)

// Admit is [managedlog.Log.Admit] for a transaction of named producers.
func (p *Partition) Admit(txn id.Txn) error {
	if p.memory != nil {
		return ErrVolatile
	}
	return p.explain(p.cfg.Log.Admit(txn, record.Producer{}))
}

// Admits reports whether a transaction is admitted.
func (p *Partition) Admits(txn id.Txn) bool { return p.memory == nil && p.cfg.Log.Admits(txn) }
