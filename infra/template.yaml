AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: Countersign. Approve exactly what runs; prove what ran.

Parameters:
  StepsPerInvocation:
    Type: Number
    Default: 1
    MinValue: 1
    MaxValue: 1000
    Description: How many calls of a run one invocation makes before it queues the rest.
  StepTimeout:
    Type: String
    Default: "120"
    AllowedValues: ["60", "120", "300", "900"]
    Description: The step function's timeout in seconds. An action's timeout may be 20 seconds less.
  MemorySize:
    Type: Number
    Default: 512
    MinValue: 128
    MaxValue: 10240
    Description: Megabytes for the api and step functions.
  TargetQueueArns:
    Type: String
    Default: ""
    Description: The queues that sqs actions may send to, separated by commas.
  TargetStateMachineArns:
    Type: String
    Default: ""
    Description: The state machines that step_functions actions may start, separated by commas.

Mappings:
  # AWS advises a visibility timeout of six times the function's.
  ByStepTimeout:
    "60": {Visibility: 360}
    "120": {Visibility: 720}
    "300": {Visibility: 1800}
    "900": {Visibility: 5400}

Conditions:
  HasTargetQueues: !Not [!Equals [!Ref TargetQueueArns, ""]]
  HasTargetStateMachines: !Not [!Equals [!Ref TargetStateMachineArns, ""]]

Globals:
  Function:
    Runtime: provided.al2023
    Architectures: [x86_64]
    Handler: bootstrap
    LoggingConfig: {LogGroup: !Ref Logs}
    Environment:
      Variables:
        COUNTERSIGN_LEDGER_TABLE: !Ref Ledger
        COUNTERSIGN_STATE_TABLE: !Ref State
        COUNTERSIGN_BUCKET: !Ref Payloads
        COUNTERSIGN_QUEUE_URL: !Ref Queue
        COUNTERSIGN_KEY_SECRET: !GetAtt MasterKey.Id
        COUNTERSIGN_STEP_TIMEOUT: !Ref StepTimeout

Resources:
  # Storage. It outlives the stack, and none of it can be read without the master key.

  Ledger:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions: [{AttributeName: p, AttributeType: S}, {AttributeName: s, AttributeType: "N"}]
      KeySchema: [{AttributeName: p, KeyType: HASH}, {AttributeName: s, KeyType: RANGE}]
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}
      SSESpecification: {SSEEnabled: true}
      DeletionProtectionEnabled: true

  State:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - {AttributeName: p, AttributeType: S}
        - {AttributeName: s, AttributeType: S}
        - {AttributeName: ds, AttributeType: S}
        - {AttributeName: do, AttributeType: S}
      KeySchema: [{AttributeName: p, KeyType: HASH}, {AttributeName: s, KeyType: RANGE}]
      GlobalSecondaryIndexes:
        - IndexName: due
          KeySchema: [{AttributeName: ds, KeyType: HASH}, {AttributeName: do, KeyType: RANGE}]
          Projection: {ProjectionType: KEYS_ONLY}
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}
      SSESpecification: {SSEEnabled: true}
      DeletionProtectionEnabled: true

  Payloads:
    Type: AWS::S3::Bucket
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      BucketEncryption:
        ServerSideEncryptionConfiguration: [{ServerSideEncryptionByDefault: {SSEAlgorithm: AES256}}]
      PublicAccessBlockConfiguration:
        {BlockPublicAcls: true, BlockPublicPolicy: true, IgnorePublicAcls: true, RestrictPublicBuckets: true}
      # Old versions last as long as the tables' point-in-time recovery.
      VersioningConfiguration: {Status: Enabled}
      LifecycleConfiguration:
        Rules:
          - {Id: versions, Status: Enabled, NoncurrentVersionExpiration: {NoncurrentDays: 35}}
          - {Id: replies, Status: Enabled, Prefix: replies/, ExpirationInDays: 1, NoncurrentVersionExpiration: {NoncurrentDays: 1}}

  MasterKey:
    Type: AWS::SecretsManager::Secret
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      Description: Seals every payload and secret of this stack. Never rotate or replace it.
      GenerateSecretString: {PasswordLength: 64, ExcludePunctuation: true}

  Queue:
    Type: AWS::SQS::Queue
    Properties:
      VisibilityTimeout: !FindInMap [ByStepTimeout, !Ref StepTimeout, Visibility]
      SqsManagedSseEnabled: true
      RedrivePolicy: {deadLetterTargetArn: !GetAtt DeadLetters.Arn, maxReceiveCount: 5}

  DeadLetters:
    Type: AWS::SQS::Queue
    Properties:
      MessageRetentionPeriod: 1209600
      SqsManagedSseEnabled: true

  Logs:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: 30

  # Functions.

  Api:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile}
    Properties:
      CodeUri: ../functions
      Role: !GetAtt ApiRole.Arn
      MemorySize: !Ref MemorySize
      Timeout: 29
      Environment: {Variables: {COUNTERSIGN_HANDLER: api}}

  Step:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile}
    Properties:
      CodeUri: ../functions
      Role: !GetAtt StepRole.Arn
      MemorySize: !Ref MemorySize
      Timeout: !Ref StepTimeout
      # Each step queues the next, and Lambda would end that chain at about sixteen.
      RecursiveLoop: Allow
      Environment: {Variables: {COUNTERSIGN_HANDLER: step, COUNTERSIGN_STEPS_PER_INVOCATION: !Ref StepsPerInvocation}}
      Events:
        Messages:
          Type: SQS
          Properties: {Queue: !GetAtt Queue.Arn, BatchSize: 10, FunctionResponseTypes: [ReportBatchItemFailures]}

  Sweep:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile}
    Properties:
      CodeUri: ../functions
      Role: !GetAtt SweepRole.Arn
      MemorySize: 128
      Timeout: 55
      Environment: {Variables: {COUNTERSIGN_HANDLER: sweep}}
      Events:
        EveryMinute:
          Type: Schedule
          Properties: {Schedule: rate(1 minute)}

  Enrol:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile}
    Properties:
      CodeUri: ../functions
      Role: !GetAtt EnrolRole.Arn
      MemorySize: 128
      Timeout: 29
      Environment: {Variables: {COUNTERSIGN_HANDLER: enrol}}

  # The front door. The function checks bearer tokens itself.

  Gateway:
    Type: AWS::ApiGatewayV2::Api
    Properties: {Name: !Ref AWS::StackName, ProtocolType: HTTP}

  GatewayIntegration:
    Type: AWS::ApiGatewayV2::Integration
    Properties: {ApiId: !Ref Gateway, IntegrationType: AWS_PROXY, IntegrationUri: !GetAtt Api.Arn, PayloadFormatVersion: "2.0"}

  GatewayRoute:
    Type: AWS::ApiGatewayV2::Route
    Properties: {ApiId: !Ref Gateway, RouteKey: $default, Target: !Sub "integrations/${GatewayIntegration}"}

  GatewayStage:
    Type: AWS::ApiGatewayV2::Stage
    Properties:
      ApiId: !Ref Gateway
      StageName: $default
      AutoDeploy: true
      DefaultRouteSettings: {ThrottlingRateLimit: 1000, ThrottlingBurstLimit: 2000}

  GatewayPermission:
    Type: AWS::Lambda::Permission
    Properties:
      Action: lambda:InvokeFunction
      FunctionName: !Ref Api
      Principal: apigateway.amazonaws.com
      SourceArn: !Sub "arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${Gateway}/*"

  # Roles. No role may update or delete a commit, or delete a stream's key.

  StoreAccess:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [dynamodb:GetItem, dynamodb:Query, dynamodb:PutItem, dynamodb:ConditionCheckItem]
            Resource: [!GetAtt Ledger.Arn, !GetAtt State.Arn]
          - {Effect: Allow, Action: [s3:GetObject, s3:PutObject], Resource: !Sub "${Payloads.Arn}/commits/*"}
          - {Effect: Allow, Action: secretsmanager:GetSecretValue, Resource: !GetAtt MasterKey.Id}

  ApiRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns: [!Ref StoreAccess]
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - {Effect: Allow, Action: [logs:CreateLogStream, logs:PutLogEvents], Resource: !GetAtt Logs.Arn}
              - Effect: Allow
                Action: dynamodb:DeleteItem
                Resource: !GetAtt State.Arn
                Condition: {"ForAllValues:StringLike": {"dynamodb:LeadingKeys": ["row#*", "marker#*", "blob#*"]}}
              - {Effect: Allow, Action: [s3:GetObject, s3:PutObject, s3:DeleteObject], Resource: !Sub "${Payloads.Arn}/blobs/*"}
              - {Effect: Allow, Action: [s3:GetObject, s3:PutObject], Resource: !Sub "${Payloads.Arn}/replies/*"}
              - {Effect: Allow, Action: sqs:SendMessage, Resource: !GetAtt Queue.Arn}

  StepRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns: [!Ref StoreAccess]
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - {Effect: Allow, Action: [logs:CreateLogStream, logs:PutLogEvents], Resource: !GetAtt Logs.Arn}
              - Effect: Allow
                Action: dynamodb:DeleteItem
                Resource: !GetAtt State.Arn
                Condition: {"ForAllValues:StringLike": {"dynamodb:LeadingKeys": ["row#*", "marker#*", "blob#*/snapshot"]}}
              - {Effect: Allow, Action: [s3:GetObject, s3:PutObject, s3:DeleteObject], Resource: !Sub "${Payloads.Arn}/blobs/*"}
              - Effect: Allow
                Action: [sqs:SendMessage, sqs:ReceiveMessage, sqs:DeleteMessage, sqs:GetQueueAttributes]
                Resource: !GetAtt Queue.Arn
              - !If
                - HasTargetQueues
                - {Effect: Allow, Action: sqs:SendMessage, Resource: !Split [",", !Ref TargetQueueArns]}
                - !Ref AWS::NoValue
              - !If
                - HasTargetStateMachines
                - Effect: Allow
                  Action: [states:StartExecution, states:DescribeStateMachine]
                  Resource: !Split [",", !Ref TargetStateMachineArns]
                - !Ref AWS::NoValue
              - !If
                - HasTargetStateMachines
                - Effect: Allow
                  Action: states:DescribeExecution
                  Resource: !Sub "arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:execution:*:countersign-*"
                - !Ref AWS::NoValue

  SweepRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - {Effect: Allow, Action: [logs:CreateLogStream, logs:PutLogEvents], Resource: !GetAtt Logs.Arn}
              - {Effect: Allow, Action: dynamodb:Query, Resource: !Sub "${State.Arn}/index/due"}
              - {Effect: Allow, Action: sqs:SendMessage, Resource: !GetAtt Queue.Arn}

  EnrolRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns: [!Ref StoreAccess]
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - {Effect: Allow, Action: [logs:CreateLogStream, logs:PutLogEvents], Resource: !GetAtt Logs.Arn}

  # Watching it.

  Alerts:
    Type: AWS::SNS::Topic

  DeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A message failed five times. The logs name its stream.
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: !GetAtt DeadLetters.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Alerts]

  BacklogAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Steps are waiting for the step function.
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: !GetAtt Queue.QueueName}]
      Statistic: Minimum
      Period: 300
      EvaluationPeriods: 2
      ComparisonOperator: GreaterThanThreshold
      Threshold: 100
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Alerts]

  StepErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The step function crashed or timed out, so calls may be in doubt.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{Name: FunctionName, Value: !Ref Step}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Alerts]

  SweepErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The sweep is failing, so long timers and lost messages will be late.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{Name: FunctionName, Value: !Ref Sweep}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Alerts]

  SweepSilentAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The sweep is not running.
      Namespace: AWS/Lambda
      MetricName: Invocations
      Dimensions: [{Name: FunctionName, Value: !Ref Sweep}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      TreatMissingData: breaching
      AlarmActions: [!Ref Alerts]

  ApiErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The API is answering with server errors.
      Namespace: AWS/ApiGateway
      MetricName: 5xx
      Dimensions: [{Name: ApiId, Value: !Ref Gateway}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 10
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Alerts]

  ThrottleAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: DynamoDB is throttling commits.
      Namespace: AWS/DynamoDB
      MetricName: WriteThrottleEvents
      Dimensions: [{Name: TableName, Value: !Ref Ledger}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 100
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Alerts]

  Dashboard:
    Type: AWS::CloudWatch::Dashboard
    Properties:
      DashboardBody: !Sub |
        {"widgets": [
          {"type": "metric", "width": 12, "height": 6, "properties": {"title": "Invocations and errors", "region": "${AWS::Region}", "stat": "Sum", "metrics": [
            ["AWS/Lambda", "Invocations", "FunctionName", "${Step}"],
            ["AWS/Lambda", "Errors", "FunctionName", "${Step}"],
            ["AWS/Lambda", "Throttles", "FunctionName", "${Step}"],
            ["AWS/Lambda", "Errors", "FunctionName", "${Sweep}"]]}},
          {"type": "metric", "width": 12, "height": 6, "properties": {"title": "Duration, p99", "region": "${AWS::Region}", "stat": "p99", "metrics": [
            ["AWS/Lambda", "Duration", "FunctionName", "${Step}"],
            ["AWS/Lambda", "Duration", "FunctionName", "${Api}"],
            ["AWS/Lambda", "Duration", "FunctionName", "${Sweep}"]]}},
          {"type": "metric", "width": 12, "height": 6, "properties": {"title": "Messages waiting", "region": "${AWS::Region}", "stat": "Maximum", "metrics": [
            ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${Queue.QueueName}"],
            ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${DeadLetters.QueueName}"]]}},
          {"type": "metric", "width": 12, "height": 6, "properties": {"title": "API requests", "region": "${AWS::Region}", "stat": "Sum", "metrics": [
            ["AWS/ApiGateway", "Count", "ApiId", "${Gateway}"],
            ["AWS/ApiGateway", "4xx", "ApiId", "${Gateway}"],
            ["AWS/ApiGateway", "5xx", "ApiId", "${Gateway}"]]}},
          {"type": "metric", "width": 12, "height": 6, "properties": {"title": "Capacity units", "region": "${AWS::Region}", "stat": "Sum", "metrics": [
            ["AWS/DynamoDB", "ConsumedWriteCapacityUnits", "TableName", "${Ledger}"],
            ["AWS/DynamoDB", "ConsumedReadCapacityUnits", "TableName", "${Ledger}"],
            ["AWS/DynamoDB", "ConsumedWriteCapacityUnits", "TableName", "${State}"],
            ["AWS/DynamoDB", "ConsumedReadCapacityUnits", "TableName", "${State}"]]}},
          {"type": "metric", "width": 12, "height": 6, "properties": {"title": "Throttles and conflicts", "region": "${AWS::Region}", "stat": "Sum", "metrics": [
            ["AWS/DynamoDB", "WriteThrottleEvents", "TableName", "${Ledger}"],
            ["AWS/DynamoDB", "TransactionConflict", "TableName", "${Ledger}"],
            ["AWS/DynamoDB", "WriteThrottleEvents", "TableName", "${State}"],
            ["AWS/DynamoDB", "TransactionConflict", "TableName", "${State}"]]}}
        ]}

Outputs:
  Url:
    Description: For `countersign --url`.
    Value: !GetAtt Gateway.ApiEndpoint
  AlertsTopic:
    Description: Subscribe to it to hear of alarms.
    Value: !Ref Alerts
