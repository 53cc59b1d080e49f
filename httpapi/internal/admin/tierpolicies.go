package admin

import (
	"cmp"
	"math"
	"time"

	"sluice/metadata"
)

// Pulsar's namespaces give their offload thresholds as plain numbers, in which
// inherit is a threshold that is not set, and anything lower is one that is off.
const (
	inherit = -1
	off     = -2
)

// tierPolicies are the policies on where records are kept, and on compaction.
func tierPolicies() []policy {
	type stored = metadata.Policies
	return []policy{{
		namespace: "offloadPolicies", topic: "offloadPolicies", field: "offload_policies", remove: "removeOffloadPolicies",
		show: showOffload, set: setOffload,
	}, {
		namespace: "offloadThreshold", field: "offload_threshold", put: true, unset: "-1",
		show: func(v view) any { return v.threshold(v.own.OffloadBytes, v.inForce.Tiers.OffloadBytes) },
		set:  func(p *stored, data []byte) error { return setThreshold(&p.OffloadBytes, data, 1) },
	}, {
		namespace: "offloadThresholdInSeconds", field: "offload_threshold_in_seconds", put: true, unset: "-1",
		show: func(v view) any {
			return v.threshold(v.own.OffloadAfterMs, roundUp(v.inForce.Tiers.OffloadAfter, time.Second))
		},
		set: func(p *stored, data []byte) error { return setThreshold(&p.OffloadAfterMs, data, 1000) },
	}, {
		namespace: "offloadDeletionLagMs", field: "offload_deletion_lag_ms", put: true,
		show: func(v view) any {
			return v.when(v.own.OffloadLagMs != nil, roundUp(v.inForce.Tiers.OffloadLag, time.Millisecond))
		},
		set: func(p *stored, data []byte) error { return setLimit(&p.OffloadLagMs, data, 1) },
	}, {
		namespace: "compactionThreshold", topic: "compactionThreshold", field: "compaction_threshold", put: true,
		show: func(v view) any { return v.when(v.own.CompactBytes != nil, v.inForce.Compaction.Bytes) },
		set: func(p *stored, data []byte) error {
			if p.CompactBytes = nil; absent(data) {
				return nil
			}
			p.CompactBytes = new(int64)
			return decode(data, (*integer)(p.CompactBytes))
		},
	}, {
		namespace: "diskClasses", topic: "diskClasses", ours: true, shared: true,
		show: showClasses, set: setClasses,
	}}
}

func (v view) threshold(own *int64, inForce int64) int64 {
	switch {
	case own == nil && !v.applied:
		return inherit
	case inForce < 0:
		return off
	}
	return inForce
}

func setThreshold(field **int64, data []byte, scale int64) error {
	n := integer(inherit)
	err := decode(data, &n)
	if *field = nil; n != inherit {
		*field = new(scaled(n, scale))
	}
	return err
}

// setLimit stores a number, of which any that is negative is no limit, in units that are scale times finer.
func setLimit(field **int64, data []byte, scale int64) error {
	if *field = nil; absent(data) {
		return nil
	}
	var n integer
	err := decode(data, &n)
	*field = new(scaled(n, scale))
	return err
}

// The fields of Pulsar's offload policies that are acted on.
const (
	offloadBytes   = "managedLedgerOffloadThresholdInBytes"
	offloadSeconds = "managedLedgerOffloadThresholdInSeconds"
	offloadLag     = "managedLedgerOffloadDeletionLagInMillis"
)

func showOffload(v view) any {
	t := v.inForce.Tiers
	return object(map[string]any{
		offloadBytes:   v.when(v.own.OffloadBytes != nil, t.OffloadBytes),
		offloadSeconds: v.when(v.own.OffloadAfterMs != nil, roundUp(t.OffloadAfter, time.Second)),
		offloadLag:     v.when(v.own.OffloadLagMs != nil, roundUp(t.OffloadLag, time.Millisecond)),
	})
}

// object leaves out the fields that are nil, and is nil if they all are.
func object(fields map[string]any) any {
	for name, value := range fields {
		if value == nil {
			delete(fields, name)
		}
	}
	if len(fields) == 0 {
		return nil
	}
	return fields
}

func setOffload(p *metadata.Policies, data []byte) error {
	p.OffloadBytes, p.OffloadAfterMs, p.OffloadLagMs = nil, nil, nil
	const mebibytes64, mebibytes128, mebibytes1 = "67108864", "134217728", "1048576"
	f := fields{
		offloadBytes:   func(data []byte) error { return setLimit(&p.OffloadBytes, data, 1) },
		offloadSeconds: func(data []byte) error { return setLimit(&p.OffloadAfterMs, data, 1000) },
		offloadLag:     func(data []byte) error { return setLimit(&p.OffloadLagMs, data, 1) },

		"managedLedgerOffloadAutoTriggerSizeThresholdBytes": defaults{`-1`},

		"offloadersDirectory":                          defaults{`"./offloaders"`},
		"managedLedgerOffloadMaxThreads":               defaults{`2`},
		"managedLedgerOffloadReadThreads":              defaults{`2`},
		"managedLedgerOffloadPrefetchRounds":           defaults{`1`},
		"managedLedgerOffloadedReadPriority":           defaults{`"BOOKKEEPER_FIRST"`, `"bookkeeper-first"`}, // which is how Sluice reads
		"managedLedgerOffloadMaxBlockSizeInBytes":      defaults{mebibytes64},
		"managedLedgerOffloadReadBufferSizeInBytes":    defaults{mebibytes1},
		"s3ManagedLedgerOffloadMaxBlockSizeInBytes":    defaults{mebibytes64},
		"s3ManagedLedgerOffloadReadBufferSizeInBytes":  defaults{mebibytes1},
		"s3ManagedLedgerOffloadRoleSessionName":        defaults{`"pulsar-s3-offload"`},
		"gcsManagedLedgerOffloadMaxBlockSizeInBytes":   defaults{mebibytes64, mebibytes128},
		"gcsManagedLedgerOffloadReadBufferSizeInBytes": defaults{mebibytes1},
	}
	for _, name := range []string{
		"managedLedgerOffloadDriver", "managedLedgerOffloadBucket", "s3ManagedLedgerOffloadBucket", "gcsManagedLedgerOffloadBucket", "fileSystemURI",
	} {
		f[name] = func(data []byte) error {
			if absent(data) {
				return nil
			}
			return invalid("a cluster has one store, which --offload-url names; leave this out")
		}
	}
	return f.decode(data)
}

func showClasses(v view) any {
	t := v.inForce.Tiers
	return object(map[string]any{
		"hot":         v.when(v.own.HotClass != nil, t.HotClass),
		"warm":        v.when(v.own.WarmClass != nil, t.WarmClass),
		"warmAfterMs": v.when(v.own.WarmAfterMs != nil, roundUp(t.WarmAfter, time.Millisecond)),
	})
}

func setClasses(p *metadata.Policies, data []byte) error {
	p.HotClass, p.WarmClass, p.WarmAfterMs = nil, nil, nil
	class := func(field **string) func([]byte) error {
		return func(data []byte) error {
			if string(data) == `""` { // any class, or none, whatever is inherited
				*field = new("")
			}
			return decode(data, field)
		}
	}
	var after *integer
	err := fields{"hot": class(&p.HotClass), "warm": class(&p.WarmClass), "warmAfterMs": &after}.decode(data)
	if p.WarmAfterMs = (*int64)(after); after != nil {
		err = cmp.Or(err, within("warmAfterMs", *after, 0, math.MaxInt64))
	}
	return err
}

// checkTiers refuses a change that asks for a bucket which the cluster lacks.
func (r *request) checkTiers(old, next metadata.Policies) error {
	for _, limit := range [][2]*int64{
		{old.OffloadBytes, next.OffloadBytes}, {old.OffloadAfterMs, next.OffloadAfterMs}, {old.OffloadLagMs, next.OffloadLagMs},
	} {
		if changed(limit[0], limit[1]) && *limit[1] >= 0 && !r.gateway.HasBucket() {
			return invalid("this cluster has nowhere to offload to; start its gateways with --offload-url")
		}
	}
	return nil
}

// changed reports whether a setting gets a value that it did not have.
func changed[T comparable](old, next *T) bool { return next != nil && (old == nil || *old != *next) }
