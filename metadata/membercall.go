package metadata

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"sync"

	"sluice/internal/certs"
)

// caller calls the members' ports.
type caller struct {
	tls *tls.Config // nil in a cluster without it
}

// call makes one call to a member's port: a POST if there is a request.
func (c caller) call(ctx context.Context, addr, path string, request, reply any) error {
	method, timeout, body := http.MethodGet, askTimeout, new(bytes.Buffer)
	if request != nil {
		method, timeout = http.MethodPost, changeTimeout+askTimeout
		if err := json.NewEncoder(body).Encode(request); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, "http://"+addr+path, body)
	if err != nil {
		return err
	}
	resp, err := (&http.Transport{DisableKeepAlives: true, DialContext: dialer(c.tls, timeout)}).RoundTrip(req)
	if err != nil {
		return certs.Explain(err)
	}
	defer func() { _ = resp.Body.Close() }() // only read
	data, err := io.ReadAll(io.LimitReader(resp.Body, maxCallBytes))
	switch {
	case resp.StatusCode == http.StatusBadRequest && bytes.Contains(data, []byte("HTTPS")): // net/http's own answer
		return certs.ErrNeedsTLS
	case err != nil:
		return err
	case resp.StatusCode == http.StatusOK:
		return json.Unmarshal(data, reply)
	case resp.StatusCode == http.StatusConflict:
		return MemberRefusedError(bytes.TrimSpace(data))
	default:
		return fmt.Errorf("%s answered %s: %.200s", addr, resp.Status, bytes.TrimSpace(data))
	}
}

func (c caller) changeMember(ctx context.Context, leader, path string, m EtcdMember) error {
	return c.call(ctx, leader, path, m, &struct{}{})
}

// survey asks every address at once for its state, and leaves out the silent.
func (c caller) survey(ctx context.Context, asker uint64, addrs ...string) map[string]memberState {
	states, _ := c.canvass(ctx, asker, addrs...)
	return states
}

// canvass is a survey that also says who cannot be asked, for want of trust.
func (c caller) canvass(ctx context.Context, asker uint64, addrs ...string) (map[string]memberState, distrust) {
	var (
		mu     sync.Mutex
		asking sync.WaitGroup
	)
	states, mismatches := map[string]memberState{}, distrust{}
	for _, addr := range slices.Compact(slices.Sorted(slices.Values(addrs))) {
		asking.Go(func() {
			var s memberState
			err := c.call(ctx, addr, fmt.Sprintf("%s?asker=%d", statePath, asker), nil, &s)
			mu.Lock()
			defer mu.Unlock()
			if mismatch, ok := errors.AsType[certs.MismatchError](err); ok {
				mismatches[addr] = mismatch
			} else if err == nil && len(s.Listed) > 0 {
				states[addr] = s
			}
		})
	}
	asking.Wait()
	return states, mismatches
}

// distrust says, by address, why members and this node do not trust each other.
type distrust map[string]certs.MismatchError

// verdict is nil if there is none. The fault is this node's, and so fatal, if
// those members are a majority of all; if not, it may be theirs.
func (d distrust) verdict(members int) (fatal bool, err error) {
	if len(d) == 0 {
		return false, nil
	}
	addr := slices.Min(slices.Collect(maps.Keys(d)))
	return len(d) >= majority(members), stuck("cannot use the etcd member at %s: %w", addr, d[addr])
}
