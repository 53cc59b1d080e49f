package pulsarproto

import (
	"context"
	"errors"
	"fmt"

	"sluice/gateway/auth"
	"sluice/gateway/catalog"
	"sluice/gateway/txn"
	"sluice/metadata"
	"sluice/pulsarproto/wire"
)

// lookup serves Lookup. It holds the request until the topic has an owner, and
// answers for a topic that is not there yet, which its owner will create.
func (s *session) lookup(cmd *wire.Lookup) {
	s.spawn(lane{}, func(ctx context.Context) error {
		owner, err := s.owner(ctx, cmd.Topic)
		if err != nil {
			return err
		}
		url, err := s.urlOf(owner, cmd.AdvertisedListenerName)
		if err != nil {
			return fmt.Errorf("%s is on %w", cmd.Topic, err)
		}
		s.out.put(&wire.LookupResponse{
			RequestID: cmd.RequestID, Response: wire.LookupConnect, Authoritative: true,
			BrokerServiceURL: url.plain, BrokerServiceURLTLS: url.secure, ProxyThroughServiceURL: s.origin.Proxy != nil,
		})
		return nil
	}, func(err error) {
		code, text := s.explain(cmd.Type(), lookupFailure(err))
		s.out.put(&wire.LookupResponse{RequestID: cmd.RequestID, Response: wire.LookupFailed, Error: wire.Some(code), Message: text})
	})
}

// lookupFailure avoids ServiceNotReady, on which clients close the whole connection.
func lookupFailure(err error) error {
	if errorCode(err) == wire.ServiceNotReady {
		return refuse(wire.MetadataError, "%v", err)
	}
	return err
}

func (s *session) owner(ctx context.Context, name string) (metadata.Gateway, error) {
	address, err := catalog.ParseAddress(name)
	if err == nil {
		address, err = s.locate(ctx, address)
	}
	if err != nil {
		return metadata.Gateway{}, err
	}
	owner, err := s.server.gateway.AwaitOwner(ctx, address.Name, max(address.Partition, 0))
	if err != nil {
		return owner, fmt.Errorf("no gateway serves %s yet: %w", name, err)
	}
	return owner, nil
}

// locate returns the address by which a topic has its slot. Any principal may find the coordinators.
func (s *session) locate(ctx context.Context, address catalog.Address) (catalog.Address, error) {
	if _, coordinator := txn.Partitions(address); coordinator {
		return address, s.authenticated()
	}
	switch t, partition, err := s.resolve(ctx, address, use{op: auth.Describe}); {
	case err == nil:
		return catalog.Address{Name: t.Name, Partition: partition}, nil
	case errors.Is(err, catalog.ErrNotFound):
		return address, s.server.checkNamespace(address.Name.Namespace)
	default:
		return address, err
	}
}

// checkNamespace goes by the catalog's view, which must have caught up.
func (s *Server) checkNamespace(ns metadata.Namespace) error {
	if _, ok := s.gateway.Catalog().Namespace(ns); !ok {
		return fmt.Errorf("%w: %v", catalog.ErrNoNamespace, ns)
	}
	return nil
}

// partitionedMetadata serves PartitionedMetadata.
func (s *session) partitionedMetadata(cmd *wire.PartitionedMetadata) {
	s.spawn(lane{}, func(ctx context.Context) error {
		n, err := s.partitions(ctx, cmd.Topic, cmd.MetadataAutoCreationEnabled)
		if err != nil {
			return err
		}
		s.out.put(&wire.PartitionedMetadataResponse{RequestID: cmd.RequestID, Response: wire.MetadataSuccess, Partitions: uint32(n)})
		return nil
	}, func(err error) {
		code, text := s.explain(cmd.Type(), lookupFailure(err))
		s.out.put(&wire.PartitionedMetadataResponse{RequestID: cmd.RequestID, Response: wire.MetadataFailed, Error: wire.Some(code), Message: text})
	})
}

// partitions is 0 for an unpartitioned topic, and for one partition of another.
func (s *session) partitions(ctx context.Context, name string, create bool) (int32, error) {
	address, err := catalog.ParseAddress(name)
	if err != nil {
		return 0, err
	}
	if lanes, ok := txn.Partitions(address); ok {
		return lanes, s.authenticated()
	}
	topics, u := s.server.gateway.Catalog(), use{op: auth.Describe}
	t, partition, err := s.resolve(ctx, address, u)
	if create && errors.Is(err, catalog.ErrNotFound) {
		if err := s.server.checkNamespace(address.Name.Namespace); err != nil {
			return 0, err
		}
		// Clients probe names that they will never use, so an unpartitioned
		// topic is left for its first producer or consumer to create.
		if auto := topics.Inherited(address.Name.Namespace).AutoCreate; auto.Allowed && auto.Partitions == 0 && address.Partition < 0 {
			return 0, nil
		}
		t, partition, err = s.resolveOrCreate(ctx, address, u)
	}
	if err != nil || partition >= 0 {
		return 0, err
	}
	return t.Partitions, nil
}
