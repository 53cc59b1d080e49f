package auth

import (
	"context"
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"fmt"
	"hash"
	"net/netip"
	"runtime"
	"sync"
)

// Mechanism is a kind of SCRAM, by its SASL name.
type Mechanism string

// The mechanisms.
const (
	SCRAMSHA256 Mechanism = "SCRAM-SHA-256"
	SCRAMSHA512 Mechanism = "SCRAM-SHA-512"
)

// The bounds on a verifier's work are Kafka's.
const (
	MinIterations = 4096
	MaxIterations = 16384
)

const (
	maxPasswordBytes = 1024
	maxSaltBytes     = 1024
	saltBytes        = 24
	maxRemembered    = 10_000
)

var errWrongPassword = fmt.Errorf("%w: wrong user name or password", ErrUnauthenticated)

// hash is nil for an unknown mechanism.
func (m Mechanism) hash() func() hash.Hash {
	switch m {
	case SCRAMSHA256:
		return sha256.New
	case SCRAMSHA512:
		return sha512.New
	}
	return nil
}

func (m Mechanism) mac(key []byte, text string) []byte {
	h := hmac.New(m.hash(), key)
	h.Write([]byte(text))
	return h.Sum(nil)
}

func (m Mechanism) digest(data []byte) []byte {
	h := m.hash()()
	h.Write(data)
	return h.Sum(nil)
}

// Verifier can check a password, and does not give it away (RFC 5802).
type Verifier struct {
	Salt       []byte `json:"salt"`
	Iterations int    `json:"iterations"`
	StoredKey  []byte `json:"storedKey"`
	ServerKey  []byte `json:"serverKey"`
}

// NewVerifier makes one from a password that a client has salted itself.
func NewVerifier(m Mechanism, salt, salted []byte, iterations int) (Verifier, error) {
	if m.hash() == nil || len(salted) != m.hash()().Size() {
		return Verifier{}, fmt.Errorf("%w: that is not a salted password for %.64q", ErrInvalid, m)
	}
	v := Verifier{
		Salt: append([]byte(nil), salt...), Iterations: iterations,
		StoredKey: m.digest(m.mac(salted, "Client Key")), ServerKey: m.mac(salted, "Server Key"),
	}
	return v, v.Check(m)
}

// Check returns ErrInvalid unless v can be stored for a mechanism.
func (v Verifier) Check(m Mechanism) error {
	switch {
	case m.hash() == nil || len(v.StoredKey) != m.hash()().Size() || len(v.ServerKey) != len(v.StoredKey):
		return fmt.Errorf("%w: that is not a verifier for %.64q", ErrInvalid, m)
	case v.Iterations < MinIterations || v.Iterations > MaxIterations:
		return fmt.Errorf("%w: a password is hashed %d to %d times, not %d", ErrInvalid, MinIterations, MaxIterations, v.Iterations)
	case len(v.Salt) == 0 || len(v.Salt) > maxSaltBytes:
		return fmt.Errorf("%w: a salt has 1 to %d bytes", ErrInvalid, maxSaltBytes)
	}
	return nil
}

// Derive takes a password's bytes as they are, as Kafka does.
func Derive(m Mechanism, password string, salt []byte, iterations int) (Verifier, error) {
	salted, err := pbkdf2.Key(m.hash(), password, salt, iterations, m.hash()().Size())
	if err != nil {
		return Verifier{}, err
	}
	return NewVerifier(m, salt, salted, iterations)
}

// SetPassword gives u one password for every mechanism.
func (u *User) SetPassword(password string) (err error) {
	if password == "" || len(password) > maxPasswordBytes {
		return fmt.Errorf("%w: a password has 1 to %d bytes", ErrInvalid, maxPasswordBytes)
	}
	u.Verifiers = map[Mechanism]Verifier{}
	for _, m := range []Mechanism{SCRAMSHA256, SCRAMSHA512} {
		salt := make([]byte, saltBytes)
		_, _ = rand.Read(salt) // it never fails
		if u.Verifiers[m], err = Derive(m, password, salt, MinIterations); err != nil {
			return err
		}
	}
	return nil
}

// Password returns the principal that a name and a password prove.
func (a *Authority) Password(ctx context.Context, name, password string, host netip.Addr) (*Principal, error) {
	if len(password) > maxPasswordBytes {
		return nil, a.audit.failed(ByPassword, "", host, errWrongPassword)
	}
	item, _ := a.users.Get(name)
	if !a.passwords.remembers(item.Value, password) {
		item.Value = a.latestUser(ctx, name)
		switch ok, err := a.passwords.check(ctx, item.Value, password, host); {
		case err != nil:
			return nil, err
		case !ok:
			return nil, a.wrongPassword(name, host)
		}
	}
	return a.settle(&Principal{Name: name, Host: host, Method: ByPassword, Proof: item.Value.PasswordID})
}

// wrongPassword audits only a name that is a user's: another may be a password in the wrong field.
func (a *Authority) wrongPassword(name string, host netip.Addr) error {
	if _, known := a.users.Get(name); !known {
		name = ""
	}
	return a.audit.failed(ByPassword, name, host, errWrongPassword)
}

// latestUser returns the zero user for a name that has none. It catches up whether or not
// the name is known, so that the time tells nothing.
func (a *Authority) latestUser(ctx context.Context, name string) user {
	a.catchUp(ctx, a.users.Sync)
	item, _ := a.users.Get(name)
	return item.Value
}

// passwordChecker bounds the cores that hash passwords, and remembers the right ones,
// which HTTP clients send with every request.
type passwordChecker struct {
	cores chan struct{}
	key   []byte // of this process

	mu    sync.Mutex
	right map[[sha256.Size]byte]struct{}
	hosts map[netip.Addr]*hostLine // that have a password waiting
}

func newPasswordChecker() *passwordChecker {
	return &passwordChecker{
		cores: make(chan struct{}, max(1, runtime.GOMAXPROCS(0)/4)), key: []byte(rand.Text()),
		right: map[[sha256.Size]byte]struct{}{}, hosts: map[netip.Addr]*hostLine{},
	}
}

func (c *passwordChecker) fingerprint(v Verifier, password string) [sha256.Size]byte {
	return [sha256.Size]byte(SCRAMSHA256.mac(SCRAMSHA256.mac(c.key, string(v.StoredKey)), password))
}

func (c *passwordChecker) remembers(u user, password string) bool {
	for _, v := range u.Verifiers {
		seen := c.fingerprint(v, password)
		c.mu.Lock()
		_, ok := c.right[seen]
		c.mu.Unlock()
		if ok {
			return true
		}
	}
	return false
}

// check hashes for each mechanism, with a verifier or without, so that a stranger takes as long as a user.
func (c *passwordChecker) check(ctx context.Context, u user, password string, host netip.Addr) (bool, error) {
	done, err := c.takeCore(ctx, host)
	if err != nil {
		return false, err
	}
	defer done()
	for _, m := range []Mechanism{SCRAMSHA256, SCRAMSHA512} {
		v, ok := u.Verifiers[m]
		if !ok {
			v = Verifier{Salt: c.key, Iterations: MinIterations}
		}
		if got, err := Derive(m, password, v.Salt, v.Iterations); err == nil && hmac.Equal(got.StoredKey, v.StoredKey) {
			c.remember(c.fingerprint(v, password))
			return true, nil
		}
	}
	return false, nil
}

// hostLine lets one password of a host at a time wait for a core.
type hostLine struct {
	first   chan struct{}
	waiting int
}

// takeCore has hosts take turns, so that one that guesses without end delays another by one hash.
func (c *passwordChecker) takeCore(ctx context.Context, host netip.Addr) (done func(), err error) {
	c.mu.Lock()
	line := c.hosts[host]
	if line == nil {
		line = &hostLine{first: make(chan struct{}, 1)}
		c.hosts[host] = line
	}
	line.waiting++
	c.mu.Unlock()
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if line.waiting--; line.waiting == 0 {
			delete(c.hosts, host)
		}
	}()
	select {
	case line.first <- struct{}{}:
		defer func() { <-line.first }()
		select {
		case c.cores <- struct{}{}:
			return func() { <-c.cores }, nil
		case <-ctx.Done():
		}
	case <-ctx.Done():
	}
	return nil, fmt.Errorf("%w: too many clients are logging in", ErrUnavailable)
}

func (c *passwordChecker) remember(seen [sha256.Size]byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.right) >= maxRemembered {
		clear(c.right)
	}
	c.right[seen] = struct{}{}
}
