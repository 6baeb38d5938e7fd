import java.io.IOException;
import java.util.Random;
import org.apache.hadoop.conf.Configured;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.IntWritable;
import org.apache.hadoop.io.LongWritable;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.mapreduce.Job;
import org.apache.hadoop.mapreduce.Mapper;
import org.apache.hadoop.mapreduce.lib.input.FileInputFormat;
import org.apache.hadoop.mapreduce.lib.output.FileOutputFormat;
import org.apache.hadoop.mapreduce.lib.reduce.IntSumReducer;
import org.apache.hadoop.util.Tool;
import org.apache.hadoop.util.ToolRunner;

/**
 * Counts the lines nearest to each of some fixed phrases, by edit distance.
 * Its maps compute for minutes, so settings that only speed up a JVM's start do harm.
 */
public class NearestPhrase extends Configured implements Tool {
  static final int PHRASES = 200;
  static final int PHRASE_LENGTH = 80;

  static byte[][] generatePhrases() {
    Random random = new Random(1);
    byte[][] phrases = new byte[PHRASES][PHRASE_LENGTH];
    for (byte[] phrase : phrases) {
      for (int i = 0; i < phrase.length; i++) {
        phrase[i] = (byte) (random.nextInt(7) == 0 ? ' ' : 'a' + random.nextInt(26));
      }
    }
    return phrases;
  }

  static int computeEditDistance(byte[] line, byte[] phrase) {
    int[] row = new int[phrase.length + 1];
    for (int j = 0; j < row.length; j++) {
      row[j] = j;
    }
    for (byte letter : line) {
      int diagonal = row[0]++;
      int left = row[0];
      for (int j = 1; j < row.length; j++) {
        int replaced = diagonal + Math.min(1, letter ^ phrase[j - 1]);
        diagonal = row[j];
        left = Math.min(left + 1, Math.min(replaced, diagonal + 1));
        row[j] = left;
      }
    }
    return row[phrase.length];
  }

  static int findNearest(byte[] line, byte[][] phrases) {
    int nearest = 0;
    int minDistance = Integer.MAX_VALUE;
    for (int i = 0; i < phrases.length; i++) {
      int distance = computeEditDistance(line, phrases[i]);
      if (distance < minDistance) {
        minDistance = distance;
        nearest = i;
      }
    }
    return nearest;
  }

  public static class NearestMapper extends Mapper<LongWritable, Text, IntWritable, IntWritable> {
    private final byte[][] phrases = generatePhrases();

    @Override
    protected void map(LongWritable offset, Text line, Context context)
        throws IOException, InterruptedException {
      context.write(new IntWritable(findNearest(line.copyBytes(), phrases)), new IntWritable(1));
    }
  }

  @Override
  public int run(String[] args) throws Exception {
    if (args.length != 2) {
      System.err.println("usage: NearestPhrase INPUT OUTPUT");
      return 2;
    }
    Job job = Job.getInstance(getConf(), "nearest phrase");
    job.setJarByClass(NearestPhrase.class);
    job.setMapperClass(NearestMapper.class);
    job.setReducerClass(IntSumReducer.class);
    job.setOutputKeyClass(IntWritable.class);
    job.setOutputValueClass(IntWritable.class);
    FileInputFormat.addInputPath(job, new Path(args[0]));
    FileOutputFormat.setOutputPath(job, new Path(args[1]));
    return job.waitForCompletion(true) ? 0 : 1;
  }

  public static void main(String[] args) throws Exception {
    System.exit(ToolRunner.run(new NearestPhrase(), args));
  }
}
