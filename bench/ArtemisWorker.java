import java.io.File;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.concurrent.Semaphore;
import java.util.concurrent.SynchronousQueue;
import java.util.concurrent.ThreadLocalRandom;
import org.apache.activemq.artemis.api.core.ActiveMQBuffer;
import org.apache.activemq.artemis.api.core.Message;
import org.apache.activemq.artemis.api.core.QueueConfiguration;
import org.apache.activemq.artemis.api.core.RoutingType;
import org.apache.activemq.artemis.api.core.client.ActiveMQClient;
import org.apache.activemq.artemis.api.core.client.ClientMessage;
import org.apache.activemq.artemis.api.core.client.ClientProducer;
import org.apache.activemq.artemis.api.core.client.ClientSession;
import org.apache.activemq.artemis.api.core.client.ClientSessionFactory;
import org.apache.activemq.artemis.api.core.client.SendAcknowledgementHandler;
import org.apache.activemq.artemis.api.core.client.ServerLocator;
import org.apache.activemq.artemis.core.client.impl.ClientConsumerInternal;
import org.apache.activemq.artemis.core.config.Configuration;
import org.apache.activemq.artemis.core.config.impl.ConfigurationImpl;
import org.apache.activemq.artemis.core.io.aio.AIOSequentialFileFactory;
import org.apache.activemq.artemis.core.server.ActiveMQServer;
import org.apache.activemq.artemis.core.server.ActiveMQServers;
import org.apache.activemq.artemis.core.server.JournalType;
import org.apache.activemq.artemis.core.settings.impl.AddressFullMessagePolicy;
import org.apache.activemq.artemis.core.settings.impl.AddressSettings;

/** An Artemis broker, sender or consumer. artemis.go sets the properties that it reads. */
public final class ArtemisWorker extends Worker {
  private static final String ADDRESS = "d";
  private static final String URL = "tcp://" + System.getProperty("bench.server") + ":61616";
  private static final int WINDOW = Integer.getInteger("bench.window");
  private static final int ACK_BATCH = Integer.getInteger("bench.ackBatch");

  /** Room for a whole batch or window, in bytes. */
  private static final int CREDIT = 8 << 20;

  private final SynchronousQueue<Long> confirmed = new SynchronousQueue<>();

  private ArtemisWorker(String[] args) {
    super(args);
  }

  public static void main(String[] args) throws Exception {
    ArtemisWorker worker = new ArtemisWorker(args);
    switch (worker.role) {
      case "server" -> worker.serve();
      case "sender" -> worker.startSenders();
      default -> worker.startConsumer();
    }
  }

  private void serve() throws Exception {
    int bufferTimeout = Integer.getInteger("bench.bufferTimeout");
    Configuration config = new ConfigurationImpl()
        .setSecurityEnabled(false)
        .setJMXManagementEnabled(false)
        .addAcceptorConfiguration("core", URL + "?protocols=CORE")
        .setJournalType(AIOSequentialFileFactory.isSupported() ? JournalType.ASYNCIO : JournalType.NIO)
        .setJournalDatasync(true)
        .setJournalSyncNonTransactional(true)
        .setJournalSyncTransactional(true)
        .setJournalBufferTimeout_AIO(bufferTimeout)
        .setJournalBufferTimeout_NIO(bufferTimeout)
        // Enough files are made at the start, and then reused.
        .setJournalMinFiles(10)
        // Holding the sender back is cheaper than paging.
        .addAddressSetting(ADDRESS, new AddressSettings()
            .setMaxSizeBytes(32 << 20)
            .setAddressFullMessagePolicy(AddressFullMessagePolicy.BLOCK));
    config.setBrokerInstance(new File(System.getProperty("bench.home")));
    ActiveMQServer server = ActiveMQServers.newActiveMQServer(config, true);
    server.start();
    // A durable subscription is a queue of its own on a multicast address.
    boolean queued = System.getProperty("bench.delivery").equals("queued");
    for (int i = 0; i < Integer.getInteger("bench.consumers"); i++) {
      server.createQueue(QueueConfiguration.of(queueName(i))
          .setAddress(ADDRESS)
          .setRoutingType(queued ? RoutingType.ANYCAST : RoutingType.MULTICAST)
          .setDurable(true)
          .setAutoCreateAddress(true));
    }
    answer(config.getJournalType() + " journal");
  }

  private static String queueName(int consumer) {
    return "q" + consumer;
  }

  private void startSenders() throws Exception {
    ServerLocator locator = ActiveMQClient.createServerLocator(URL)
        .setBlockOnDurableSend(WINDOW == 0)
        .setProducerWindowSize(CREDIT / senders);
    if (WINDOW > 0) {
      locator.setConfirmationWindowSize(CREDIT);
    }
    ClientSessionFactory connection = locator.createSessionFactory();
    Task[] tasks = new Task[senders];
    for (int i = 0; i < senders; i++) {
      int sender = i;
      ClientSession session = connection.createSession(true, true);
      tasks[i] = () -> send(session, sender);
    }
    answer("", tasks);
  }

  private long send(ClientSession session, int sender) throws Exception {
    ClientProducer producer = session.createProducer(ADDRESS);
    Window window = new Window();
    int payloads = Math.max(1, Integer.getInteger("bench.noiseSize") / senders / size);
    byte[] noise = new byte[payloads * size];
    ThreadLocalRandom.current().nextBytes(noise);
    ByteBuffer headers = ByteBuffer.wrap(noise).order(ByteOrder.LITTLE_ENDIAN);
    for (long number = 0; ; number++) {
      long header = header(sender, number);
      int offset = (int) (number % payloads) * size;
      headers.putLong(offset, header);
      ClientMessage message = session.createMessage(true);
      message.getBodyBuffer().writeBytes(noise, offset, size);
      if (WINDOW == 0) {
        producer.send(message);
      } else {
        window.room.acquire();
        producer.send(message, window);
      }
      if (isLast(header)) {
        window.room.acquire(WINDOW);
        return number + 1;
      }
    }
  }

  /** Counts how many more sends may await confirmation. */
  private static final class Window implements SendAcknowledgementHandler {
    final Semaphore room = new Semaphore(WINDOW);

    @Override
    public void sendAcknowledged(Message message) {
      room.release();
    }

    @Override
    public void sendFailed(Message message, Exception error) {
      fail(error);
    }
  }

  private void startConsumer() throws Exception {
    // With these, an acknowledgment is sent at once, and answered after the journal is synced.
    ServerLocator locator = ActiveMQClient.createServerLocator(URL)
        .setAckBatchSize(0)
        .setBlockOnAcknowledge(true)
        .setConsumerWindowSize(CREDIT);
    ClientSession session = locator.createSessionFactory().createSession(true, true);
    // Only this type tells whether a message waits without asking the broker.
    var consumer = (ClientConsumerInternal) session.createConsumer(queueName(Integer.getInteger("bench.index")));
    session.start();
    answer("", () -> consume(consumer));
  }

  private long consume(ClientConsumerInternal consumer) throws Exception {
    while (!ended()) {
      ClientMessage message;
      int taken = 0;
      do {
        message = consumer.receive();
        ActiveMQBuffer body = message.getBodyBuffer();
        check(Long.reverseBytes(body.readLong()), message.getBodySize());
      } while (++taken < ACK_BATCH && consumer.getBufferSize() > 0);
      message.acknowledge(); // and all before it
      confirmed.offer(checked());
    }
    return checked();
  }

  @Override
  long sample() throws InterruptedException {
    return confirmed.take();
  }
}
