package auth

import (
	"context"
	"fmt"
)

// ChangeOwnPassword sets p's password, and its caller audits that. p must have logged
// in with one, so that a stolen token cannot be made into a password.
func (a *Authority) ChangeOwnPassword(ctx context.Context, p *Principal, password string) error {
	if err := a.Valid(p); err != nil {
		return err
	}
	if p.Method != ByPassword {
		a.audit.refused(p, Alter, Resource{Kind: userKind, Name: p.Name}, true)
		return fmt.Errorf("%w: only a user that has logged in with its password may change that", ErrDenied)
	}
	var next User
	if err := next.SetPassword(password); err != nil {
		return err
	}
	return a.users.Edit(ctx, p.Name, func(old *user) (*user, error) {
		if old == nil || old.PasswordID != p.Proof {
			return nil, fmt.Errorf("%w: the password has been revoked", ErrUnauthenticated)
		}
		u := *old
		u.Verifiers = next.Verifiers
		return &u, nil
	})
}
