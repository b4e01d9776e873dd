  - issuer:
      url: $ISSUER
      audiences: $AUDIENCES
      audienceMatchPolicy: MatchAny
    claimValidationRules:
      - claim: tid
        requiredValue: $TENANT
      # Any identity of the tenant can get a token for the audience.
      - expression: "claims.oid in ['$OBJECT_IDS']"
        message: this managed identity may not join
    claimMappings:
      username:
        claim: oid
        prefix: "azure-node-agent:identity:"
      groups:
        expression: "['azure-node-agent:bootstrappers']"
