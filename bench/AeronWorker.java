import io.aeron.Aeron;
import io.aeron.ExclusivePublication;
import io.aeron.Publication;
import io.aeron.Subscription;
import io.aeron.driver.Configuration;
import io.aeron.driver.MediaDriver;
import io.aeron.logbuffer.FragmentHandler;
import io.aeron.logbuffer.Header;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.concurrent.atomic.AtomicLong;
import org.agrona.DirectBuffer;
import org.agrona.concurrent.IdleStrategy;
import org.agrona.concurrent.UnsafeBuffer;

/** One Aeron host: a media driver, and a sender or a consumer. Its own argument is the channel. */
public final class AeronWorker extends Worker implements FragmentHandler {
  private static final int STREAM = 1;
  private static final int POLL_LIMIT = 256;

  private final IdleStrategy idle = Configuration.sharedIdleStrategy(null);
  private final AtomicLong progress = new AtomicLong();

  private AeronWorker(String[] args) {
    super(args);
  }

  public static void main(String[] args) throws Exception {
    AeronWorker worker = new AeronWorker(args);
    String channel = args[3];
    MediaDriver.launch(new MediaDriver.Context().errorHandler(Throwable::printStackTrace));
    Aeron aeron =
        Aeron.connect(new Aeron.Context().preTouchMappedMemory(true).errorHandler(Worker::fail));
    if (worker.role.equals("sender")) {
      ExclusivePublication publication = aeron.addExclusivePublication(channel, STREAM);
      // With a group size in the channel, this waits for every consumer.
      while (!publication.isConnected()) {
        Thread.sleep(10);
      }
      worker.answer("", () -> worker.send(publication));
    } else {
      Subscription subscription = aeron.addSubscription(channel, STREAM);
      worker.answer("", () -> worker.consume(subscription));
    }
  }

  @Override
  long sample() {
    return progress.get();
  }

  private long send(ExclusivePublication publication) {
    UnsafeBuffer payload = new UnsafeBuffer(ByteBuffer.allocateDirect(size));
    for (long number = 0; ; number++) {
      long header = header(0, number);
      sendOne(publication, payload, header);
      if (isLast(header)) {
        return number + 1;
      }
    }
  }

  private void sendOne(ExclusivePublication publication, UnsafeBuffer payload, long header) {
    payload.putLong(0, header, ByteOrder.LITTLE_ENDIAN);
    idle.reset();
    for (long result; (result = publication.offer(payload, 0, size)) < 0; ) {
      if (result != Publication.BACK_PRESSURED && result != Publication.ADMIN_ACTION) {
        throw new IllegalStateException("send: " + Publication.errorString(result));
      }
      idle.idle();
    }
  }

  private long consume(Subscription subscription) {
    while (!ended()) {
      idle.idle(subscription.poll(this, POLL_LIMIT));
      progress.lazySet(checked());
    }
    return checked();
  }

  @Override
  public void onFragment(DirectBuffer buffer, int offset, int length, Header header) {
    check(buffer.getLong(offset, ByteOrder.LITTLE_ENDIAN), length);
  }
}
