import java.io.BufferedReader;
import java.io.InputStreamReader;

/**
 * What every process in Java shares. system.go describes the talk on standard input and output, and
 * sequence.go the payloads.
 *
 * <p>The first arguments are role, payload size and number of senders.
 */
abstract class Worker {
  private static final long END_MARK = 1L << 63;
  private static final int SENDER_SHIFT = 48;
  private static final long NUMBER_MASK = (1L << SENDER_SHIFT) - 1;
  private static final long ENDED = -1;

  /** Work that returns how many messages it sent or received. */
  interface Task {
    long run() throws Exception;
  }

  final String role;
  final int size;
  final int senders;

  private volatile boolean stop;

  // The consuming thread owns these.
  private final long[] next;
  private int sending;
  private long checked;

  Worker(String[] args) {
    Thread.setDefaultUncaughtExceptionHandler((thread, error) -> fail(error));
    role = args[0];
    size = Integer.parseInt(args[1]);
    senders = Integer.parseInt(args[2]);
    next = new long[senders];
    sending = senders;
  }

  /** Returns the count that answers "sample". */
  abstract long sample() throws InterruptedException;

  static void fail(Throwable error) {
    error.printStackTrace();
    Runtime.getRuntime().halt(1);
  }

  /** Runs each task on a thread, and talks to the harness until it is dismissed. Never returns. */
  final void answer(String note, Task... tasks) throws Exception {
    long[] totals = new long[tasks.length];
    Thread[] threads = new Thread[tasks.length];
    for (int i = 0; i < tasks.length; i++) {
      int index = i;
      threads[i] = new Thread(() -> {
        try {
          totals[index] = tasks[index].run();
        } catch (Exception error) {
          fail(error);
        }
      });
      threads[i].start();
    }
    BufferedReader questions = new BufferedReader(new InputStreamReader(System.in));
    for (String question = ""; question != null; question = questions.readLine()) {
      long count = question.equals("sample") ? sample() : 0;
      if (question.equals("finish")) {
        stop = true;
        for (int i = 0; i < tasks.length; i++) {
          threads[i].join();
          count += totals[i];
        }
      }
      long nanos = System.nanoTime();
      System.out.println("{\"count\":" + count + ",\"nanos\":" + nanos + ",\"note\":\"" + note + "\"}");
    }
    // The harness removes what is left in the run's directory.
    Runtime.getRuntime().halt(0);
  }

  /** Returns the header of a sender's next payload. */
  final long header(int sender, long number) {
    return (stop ? END_MARK : 0) | (long) sender << SENDER_SHIFT | number;
  }

  static boolean isLast(long header) {
    return (header & END_MARK) != 0;
  }

  /** Ends the process unless this payload is whole and the next of its sender. */
  final void check(long header, int length) {
    int sender = (int) ((header & ~END_MARK) >>> SENDER_SHIFT);
    long number = header & NUMBER_MASK;
    if (length != size || sender >= senders || number != next[sender]) {
      fail(new IllegalStateException(
          "sender " + sender + "'s message " + number + " of " + length + " bytes is out of sequence"));
    }
    next[sender]++;
    checked++;
    if (isLast(header)) {
      next[sender] = ENDED;
      sending--;
    }
  }

  final long checked() {
    return checked;
  }

  /** Reports whether every sender's last payload has come. */
  final boolean ended() {
    return sending == 0;
  }
}
