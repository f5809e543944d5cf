package shop;

import jakarta.persistence.Entity;
import jakarta.persistence.GeneratedValue;
import jakarta.persistence.GenerationType;
import jakarta.persistence.Id;

@Entity(name = "items")
public class Item {
    @Id @GeneratedValue(strategy = GenerationType.IDENTITY) public Long id;
    public long orderId;
    public long productId;
    public int cents;
}
