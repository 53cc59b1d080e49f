package admin

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"sluice/gateway/auth"
	"sluice/gateway/record"
	"sluice/gateway/txn"
)

const transactionPath = "/admin/v3/transactions/transactionMetadata/{coordinator}/{serial}"

// transactionMetadata is Pulsar's, less the positions of its messages and acks.
type transactionMetadata struct {
	TxnID         string `json:"txnId"`
	Status        string `json:"status"`
	Owner         string `json:"owner,omitempty"`
	OpenTimestamp int64  `json:"openTimestamp"`
	TimeoutAt     int64  `json:"timeoutAt"` // as in Pulsar, the timeout's length
	// By partition, and then by subscription.
	ProducedPartitions map[string]producedPartition   `json:"producedPartitions"`
	AckedPartitions    map[string]map[string]struct{} `json:"ackedPartitions"`
}

type producedPartition struct {
	Aborted bool `json:"aborted"`
}

// getTransaction shows a Pulsar transaction to its owner, to the admins of its owner's
// tenant and to superusers, each with the topics that it may describe. To others there is none.
func (r *request) getTransaction(ctx context.Context) (any, error) {
	lane, badLane := r.number("coordinator", 0)
	serial, badSerial := r.number("serial", 0)
	if err := errors.Join(badLane, badSerial); err != nil {
		return nil, err
	}
	name := fmt.Sprintf("(%d,%d)", lane, serial)
	missing := refuse(http.StatusNotFound, "there is no transaction %s, or it ended over a minute ago", name)
	status, err := txn.Inspect(ctx, r.gateway, r.client, txn.Anonymous(uint64(lane), uint64(serial)))
	switch {
	case errors.Is(err, txn.ErrNotFound):
		return nil, missing
	case err != nil:
		return nil, err
	case !txn.CallerOf(r.auth, r.principal).MayUse(status.Owner) && r.auth.Authorize(r.principal, auth.Describe, auth.Tenant(status.Owner.Tenant)) != nil:
		return nil, missing
	}
	shown := transactionMetadata{
		TxnID: name, Status: statusName(status), Owner: status.Owner.Name, OpenTimestamp: status.Began.UnixMilli(), TimeoutAt: status.Timeout.Milliseconds(),
		ProducedPartitions: map[string]producedPartition{}, AckedPartitions: map[string]map[string]struct{}{},
	}
	for _, m := range status.Members {
		switch t, partition, subscription := m.Names(r.catalog); {
		case t == nil || !r.allows(auth.Describe, auth.Topic(t.Name)):
		case !m.IsSubscription():
			shown.ProducedPartitions[partition] = producedPartition{Aborted: status.Outcome == record.Abort}
		case shown.AckedPartitions[partition] == nil:
			shown.AckedPartitions[partition] = map[string]struct{}{subscription: {}}
		default:
			shown.AckedPartitions[partition][subscription] = struct{}{}
		}
	}
	return shown, nil
}

func statusName(s txn.Status) string {
	switch committed := s.Outcome == record.Commit; {
	case s.Phase == txn.Open:
		return "OPEN"
	case s.Phase == txn.Ending && committed:
		return "COMMITTING"
	case s.Phase == txn.Ending:
		return "ABORTING"
	case committed:
		return "COMMITTED"
	}
	return "ABORTED"
}
