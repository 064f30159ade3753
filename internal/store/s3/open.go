package s3

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/logging"

	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/region"
)

// Scheme begins the location of a bucket.
const Scheme = "s3://"

const (
	defaultAWSRegion   = "us-east-1"
	maxIdleConnections = 128
	maxPageKeys        = 1000
	openTimeout        = 20 * time.Second
)

var bucketName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{1,254}$`)

// Open opens "s3://BUCKET/PREFIX", once it has seen that the bucket can keep two owners apart.
func Open(ctx context.Context, location string) (store.Store, error) {
	name, prefix, _ := strings.Cut(strings.TrimPrefix(location, Scheme), "/")
	prefix, err := store.AdmitDir(context.WithoutCancel(ctx), prefix)
	if err != nil || !bucketName.MatchString(name) {
		return nil, region.Errorf(region.ErrInvalid, "bad store %s: write s3://BUCKET/PREFIX", region.Escape(location))
	}
	if strings.HasSuffix(name, "--x-s3") {
		return nil, region.Errorf(region.ErrInvalid, "store %s is a bucket of S3 Express, which lists keys out of order, and so cannot keep two owners apart", region.Escape(location))
	}
	ctx, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	b := &bucket{name: name, prefix: prefix, pageKeys: maxPageKeys}
	if b.client, err = newS3Client(ctx); credentialsMayCome(err) {
		return nil, region.Errorf(region.ErrUnavailable,
			"cannot get credentials for store %s; if no service is to give them, set the AWS_ variables: %v", region.Escape(location), s3Error{err})
	} else if err != nil {
		return nil, region.Errorf(region.ErrInvalid, "cannot use store %s: check the AWS_ variables: %v", region.Escape(location), s3Error{err})
	}
	if err := b.probe(ctx); err != nil {
		return nil, b.explain(err)
	}
	return b, nil
}

// credentialsMayCome tells a source of credentials that is down or busy, as at a machine's boot, from wrong settings.
func credentialsMayCome(err error) bool {
	if statusOf(err) != 0 {
		_, throttled := retry.DefaultThrottleErrorCodes[codeOf(err)]
		return mayPass(err) || throttled || codeOf(err) == "IDPCommunicationError"
	}
	_, unanswered := errors.AsType[*url.Error](err)
	_, helperFailed := errors.AsType[*processcreds.ProviderError](err)
	return unanswered || helperFailed || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled)
}

func newS3Client(ctx context.Context) (*s3.Client, error) {
	httpClient := awshttp.NewBuildableClient().
		WithDialerOptions(func(d *net.Dialer) { d.Timeout = replyTimeout }).
		WithTransportOptions(func(t *http.Transport) {
			t.ResponseHeaderTimeout = replyTimeout
			t.MaxIdleConns, t.MaxIdleConnsPerHost = maxIdleConnections, maxIdleConnections
		})
	c, err := config.LoadDefaultConfig(ctx, config.WithHTTPClient(httpClient), config.WithLogger(logging.Nop{}))
	if err != nil {
		return nil, err
	}
	if _, err := c.Credentials.Retrieve(ctx); err != nil {
		return nil, err
	}
	return s3.NewFromConfig(c, func(o *s3.Options) {
		o.Region = cmp.Or(o.Region, defaultAWSRegion)
		if built, ok := o.HTTPClient.(*awshttp.BuildableClient); ok { // It is ours, with any authorities that the environment adds.
			connections := &pool{}
			connections.client.Store(built)
			o.HTTPClient = connections
		}
		o.UsePathStyle = o.BaseEndpoint != nil
		o.Retryer, o.RetryMaxAttempts = aws.NopRetryer{}, 0
		o.ContinueHeaderThresholdBytes = -1 // asking leave to send costs a round trip
		// Files carry their own checksums, and not every store understands the SDK's.
		o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
	}), nil
}

// explain names the cause of a failed probe, and what to do about it.
func (b *bucket) explain(err error) error {
	where := region.Escape(b.String())
	if endpoint := b.client.Options().BaseEndpoint; endpoint != nil {
		where += " at " + region.Escape(*endpoint)
	}
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = failure.Err
	}
	switch status := statusOf(err); {
	case errors.Is(err, errUnconditional), status == http.StatusNotImplemented:
		return region.Errorf(region.ErrInvalid, "store %s ignores conditional writes (If-None-Match), so it cannot keep two owners apart: %v", where, err)
	case errors.Is(err, errInconsistent):
		return region.Errorf(region.ErrInvalid, "store %s cannot keep two owners apart: %v", where, err)
	case codeOf(err) == "NoSuchBucket":
		return region.Errorf(region.ErrInvalid, "store %s: bucket %s does not exist; create it first", where, b.name)
	case errors.Is(err, errNoAbsence) && status == http.StatusForbidden:
		return region.Errorf(region.ErrDenied, "store %s denied access; grant s3:GetObject, and s3:ListBucket with no condition on the prefix: %v", where, err)
	case errors.Is(err, errNoAbsence):
		return region.Errorf(region.ErrInvalid, "store %s cannot renew a lease: %v", where, err)
	case status == http.StatusForbidden, status == http.StatusUnauthorized, slices.Contains(staleCodes, codeOf(err)):
		return region.Errorf(region.ErrDenied, "store %s denied access; check the credentials (AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY) and their rights: %v", where, err)
	case !mayPass(err):
		return region.Errorf(region.ErrInvalid, "cannot use store %s; check AWS_REGION and AWS_ENDPOINT_URL: %v", where, err)
	}
	return region.Errorf(region.ErrUnavailable, "cannot reach store %s: %v", where, err)
}
