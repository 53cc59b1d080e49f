package txn

import "errors"

// Refusals, after which nothing has changed.
var (
	ErrInvalid         = errors.New("invalid transactional request")
	ErrTimeout         = errors.New("invalid transaction timeout")
	ErrNotFound        = errors.New("no such transaction")
	ErrUnknownProducer = errors.New("the producer id is not that of the transactional id")
	ErrFenced          = errors.New("the producer has been fenced by a later one, or its transaction has timed out")
	ErrState           = errors.New("the transaction's state forbids this")
	ErrNotEnlisted     = errors.New("it was not added to an open transaction")
	ErrEnded           = errors.New("the transaction has ended meanwhile")
	ErrConcurrent      = errors.New("the last transaction is still being ended")
	ErrNoRoom          = errors.New("the gateway has no room for more transactions")
	ErrTooLarge        = errors.New("the transaction has too many participants")
	ErrShare           = errors.New("the tenant's transactions have filled its share of this coordinator")
	// ErrNotOwner is for the audit log. A client is to be told ErrNotFound.
	ErrNotOwner = errors.New("the transaction is another principal's")
	// ErrSuspect refuses a request that may be meant for an earlier transaction. On a
	// new connection it would be taken.
	ErrSuspect = errors.New("the connection that would end the transaction is older than the one that began it, or than its coordinator")
)

// The steps that cannot go on as they are.
var (
	errNeedsProducer = errors.New("the epochs of the producer id are used up")
	errMalformed     = errors.New("malformed")
)
