# As differences.yaml, for servers with SASL and an authorizer.

- where: SASL
  what: A connection may log in again at any time. Kafka allows that only if its session has a lifetime.
  why: It can only be the same principal, so nothing is gained by refusing.
  match:
    - "login/again: SASL* ErrorCode: ILLEGAL_SASL_STATE => NONE"

- where: SASL
  what: SCRAM refuses an unknown user at its last step, as it does a wrong password. Kafka refuses at the first.
  why: A stranger must not learn which users exist.
  match:
    - "login/unknown user: SASLAuthenticate ErrorCode: SASL_AUTHENTICATION_FAILED => NONE"

- where: SASL and ACLs
  what: A SaslAuthenticate with no handshake gets `ILLEGAL_SASL_STATE`, and an ACL or a filter with a part that is unknown or out of place gets `INVALID_REQUEST`. Kafka closes the connection, or says `UNKNOWN_SERVER_ERROR`.
  why: An error names its cause.
  match:
    - "login/no handshake: SASLAuthenticate connection: closed => open"
    - "acls/unknown part: * connection: closed => open"
    - "acls/any *: CreateACLs *.ErrorCode: UNKNOWN_SERVER_ERROR => INVALID_REQUEST"

- where: ACLs
  what: An ACL is refused if it is about delegation tokens, a principal that is not `User:`, or a host's name.
  why: It would never match a request.
  match:
    - "acls/idle *: CreateACLs *.ErrorCode: NONE => INVALID_REQUEST"

- where: ACLs
  what: ElectLeaders, AlterPartitionReassignments and UpdateFeatures take a superuser. `Alter` on the cluster is not enough.
  why: To an ACL the cluster is one namespace, and these act on what all tenants share.
  match:
    - "decisions/cluster: ElectLeaders *ErrorCode: * => CLUSTER_AUTHORIZATION_FAILED"
    - "decisions/cluster: AlterPartitionAssignments ErrorCode: NONE => CLUSTER_AUTHORIZATION_FAILED"
    - "decisions/cluster: UpdateFeatures ErrorCode: NONE => CLUSTER_AUTHORIZATION_FAILED"

- where: Metadata
  what: The request that creates a topic already describes it.
  why: The topic exists by then, so the client need not ask again.
  match:
    - "decisions/auto-creation: Metadata *.ErrorCode: UNKNOWN_TOPIC_OR_PARTITION => NONE"

- where: Share groups
  what: A ShareFetch answers for a partition that it names, though it has no records for it.
  why: Replies follow their requests item for item.
  match:
    - "decisions/share: ShareFetch Topics[a1]: absent => present"
