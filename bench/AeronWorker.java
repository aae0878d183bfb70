import io.aeron.Aeron;
import io.aeron.ExclusivePublication;
import io.aeron.Publication;
import io.aeron.Subscription;
import io.aeron.driver.Configuration;
import io.aeron.driver.MediaDriver;
import io.aeron.logbuffer.FragmentHandler;
import io.aeron.logbuffer.Header;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.concurrent.atomic.AtomicLong;
import org.agrona.DirectBuffer;
import org.agrona.concurrent.IdleStrategy;
import org.agrona.concurrent.UnsafeBuffer;

/**
 * One Aeron host: a media driver, and a sender or a consumer.
 *
 * <p>The arguments are role, channel and payload size. system.go describes the talk on standard
 * input and output, and sequence.go the payloads.
 */
public final class AeronWorker implements FragmentHandler {
  private static final int STREAM = 1;
  private static final int POLL_LIMIT = 256;
  private static final long END_MARK = 1L << 63;

  private final int size;
  private final IdleStrategy idle = Configuration.sharedIdleStrategy(null);
  private final AtomicLong progress = new AtomicLong();
  private volatile boolean stop;
  private long next;
  private boolean ended;

  private AeronWorker(int size) {
    this.size = size;
  }

  public static void main(String[] args) throws IOException, InterruptedException {
    Thread.setDefaultUncaughtExceptionHandler((thread, error) -> fail(error));
    MediaDriver.launch(new MediaDriver.Context().errorHandler(Throwable::printStackTrace));
    Aeron aeron =
        Aeron.connect(new Aeron.Context().preTouchMappedMemory(true).errorHandler(AeronWorker::fail));
    AeronWorker worker = new AeronWorker(Integer.parseInt(args[2]));
    if (args[0].equals("sender")) {
      ExclusivePublication publication = aeron.addExclusivePublication(args[1], STREAM);
      // With a group size in the channel, this waits for every consumer.
      while (!publication.isConnected()) {
        Thread.sleep(10);
      }
      worker.answer(new Thread(() -> worker.send(publication)));
    } else {
      Subscription subscription = aeron.addSubscription(args[1], STREAM);
      worker.answer(new Thread(() -> worker.consume(subscription)));
    }
    // The harness removes the driver's directory.
    Runtime.getRuntime().halt(0);
  }

  private static void fail(Throwable error) {
    error.printStackTrace();
    Runtime.getRuntime().halt(1);
  }

  private void answer(Thread work) throws IOException, InterruptedException {
    BufferedReader questions = new BufferedReader(new InputStreamReader(System.in));
    work.start();
    for (String question = ""; question != null; question = questions.readLine()) {
      if (question.equals("finish")) {
        stop = true;
        work.join();
      }
      long count = progress.get();
      long nanos = System.nanoTime();
      System.out.println("{\"count\":" + count + ",\"nanos\":" + nanos + "}");
    }
  }

  private void send(ExclusivePublication publication) {
    UnsafeBuffer payload = new UnsafeBuffer(ByteBuffer.allocateDirect(size));
    while (!ended) {
      sendOne(publication, payload);
    }
    progress.set(next);
  }

  private void sendOne(ExclusivePublication publication, UnsafeBuffer payload) {
    ended = stop;
    payload.putLong(0, ended ? next | END_MARK : next, ByteOrder.LITTLE_ENDIAN);
    idle.reset();
    for (long result; (result = publication.offer(payload, 0, size)) < 0; ) {
      if (result != Publication.BACK_PRESSURED && result != Publication.ADMIN_ACTION) {
        throw new IllegalStateException("message " + next + ": " + Publication.errorString(result));
      }
      idle.idle();
    }
    next++;
  }

  private void consume(Subscription subscription) {
    while (!ended) {
      idle.idle(subscription.poll(this, POLL_LIMIT));
      progress.lazySet(next);
    }
  }

  @Override
  public void onFragment(DirectBuffer buffer, int offset, int length, Header header) {
    long marked = buffer.getLong(offset, ByteOrder.LITTLE_ENDIAN);
    long number = marked & ~END_MARK;
    if (ended || length != size || number != next) {
      fail(new IllegalStateException(
          "message " + number + " of " + length + " bytes came when " + next + " was due"));
    }
    next++;
    ended = marked != number;
  }
}
