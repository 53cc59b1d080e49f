package migrate

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"

	"sluice/gateway/auth"
	"sluice/gateway/quota"
	"sluice/metadata"
)

// copied is what is stored of a rule, or an entity's quotas, that a migration has made here. It is
// stored before them and deleted after them, so that no crash makes them look like this cluster's own.
type copied struct {
	// Run is the migration's StartedMs. One of another run was stored as that one ended, and is void.
	Run    int64        `json:"run"`
	Rule   auth.Rule    `json:"rule,omitzero"`
	Entity quota.Entity `json:"entity,omitzero"`
	// Rates has, for bytes in and bytes out, the rate that was copied and, while it changes, the one before.
	Rates [2][]int64 `json:"rates,omitzero"`
}

const ruleKeys, quotaKeys = "rules/", "quotas/"

func (l *link) copyKey(kind string, of any) string {
	encoded, _ := json.Marshal(of) // it is plain data
	sum := sha256.Sum256(encoded)
	return keyOf(l.ns, fmt.Sprintf("%s%x", kind, sum[:16]))
}

func (l *link) remembered(kind string) (all []copied) {
	run := l.migration().StartedMs
	for _, item := range l.copies.List(keyOf(l.ns, kind)) {
		if item.Value.Run == run {
			all = append(all, item.Value)
		}
	}
	return all
}

func (l *link) remember(ctx context.Context, forget []string, put map[string]copied) error {
	if len(forget)+len(put) == 0 {
		return nil
	}
	owner, found := l.catalog().Namespace(l.ns)
	if !found {
		return fmt.Errorf("%w: %s", metadata.ErrNoNamespace, l.ns)
	}
	return l.copies.Apply(ctx, owner, forget, put)
}
