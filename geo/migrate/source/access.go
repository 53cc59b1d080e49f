package source

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Denied reports whether the login lacks a right.
func Denied(err error) bool {
	return slices.ContainsFunc([]error{kerr.ClusterAuthorizationFailed, kerr.TopicAuthorizationFailed, kerr.GroupAuthorizationFailed},
		func(kind error) bool { return errors.Is(err, kind) })
}

// Lacks reports whether the source has no such feature, by its age or by its settings.
func Lacks(err error) bool {
	return errors.Is(err, kerr.SecurityDisabled) || errors.Is(err, kerr.UnsupportedVersion) || errors.Is(err, kerr.DelegationTokenAuthDisabled) ||
		err != nil && strings.Contains(err.Error(), "broker is too old") // the client does not export that one
}

// ACLs returns all that there are, or fails.
func (c *Cluster) ACLs(ctx context.Context) (acls []kmsg.CreateACLsRequestCreation, err error) {
	resp, err := (&kmsg.DescribeACLsRequest{
		ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
		Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}).RequestWith(ctx, c.lane())
	if err == nil {
		err = kerr.ErrorForCode(resp.ErrorCode)
	}
	if err != nil {
		return nil, fmt.Errorf("listing the source's ACLs: %w", err)
	}
	for _, r := range resp.Resources {
		for _, a := range r.ACLs {
			acls = append(acls, kmsg.CreateACLsRequestCreation{
				ResourceType: r.ResourceType, ResourceName: r.ResourceName, ResourcePatternType: r.ResourcePatternType,
				Principal: a.Principal, Host: a.Host, Operation: a.Operation, PermissionType: a.PermissionType,
			})
		}
	}
	return acls, nil
}

// Quotas returns all that there are, or fails.
func (c *Cluster) Quotas(ctx context.Context) ([]kmsg.DescribeClientQuotasResponseEntry, error) {
	resp, err := kmsg.NewPtrDescribeClientQuotasRequest().RequestWith(ctx, c.lane())
	if err == nil {
		err = kerr.ErrorForCode(resp.ErrorCode)
	}
	if err != nil {
		return nil, fmt.Errorf("listing the source's quotas: %w", err)
	}
	return resp.Entries, nil
}

// Users names, in order, those that have a SCRAM credential.
func (c *Cluster) Users(ctx context.Context) (names []string, err error) {
	resp, err := kmsg.NewPtrDescribeUserSCRAMCredentialsRequest().RequestWith(ctx, c.lane())
	if err == nil {
		err = kerr.ErrorForCode(resp.ErrorCode)
	}
	if err != nil {
		return nil, fmt.Errorf("listing the source's users: %w", err)
	}
	for _, r := range resp.Results {
		if len(r.CredentialInfos) > 0 {
			names = append(names, r.User)
		}
	}
	slices.Sort(names)
	return names, nil
}
